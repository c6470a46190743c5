"""The corpora that the packaged tagger learns from: their layouts, and what is done to their texts."""

import json
import random
from types import SimpleNamespace

from gates.data.augmentation import with_blanks_filled, without_links
from gates.data.corpora import Corpus, held_out_posts, training_corpora
from gates.data.generator import half_of
from gates.data.layouts import read_conll, read_dialogues, read_go_emotions
from gates.data.mixture import Mixture, held_out
from gates.data.names import NamePool
from gates.data.text import Labelled, filled


def marked(text):
    return [(span.type, text.value(span)) for span in text.spans]


def test_no_file_that_gates_are_measured_on_is_learned_from():
    corpora = {corpus.repository: corpus for corpus in training_corpora()}
    assert held_out_posts().repository not in corpora
    for repository in ("UniversalNER/UNER_English-EWT", "leondz/emerging_entities_17", "jeniyat/StackOverflowNER"):
        assert all("train" in file for file in corpora[repository].files)


def test_conll_joins_the_words_of_a_name_and_doubts_a_handle():
    content = "Ada B-PER\nByron I-PER\n, O\nask O\n@ann B-PER\n\nQuestion_ID O\n: O\n7 O\n\nUse O\nVim B-Application"
    first, second = read_conll(content, (0, 1), fewest_words=1)
    assert first.text == "Ada Byron, ask @ann"
    assert marked(first) == [("name", "Ada Byron"), ("maybe:name", "@ann")]
    assert second == Labelled("Use Vim")


def test_a_dialogue_is_labelled_by_its_slots():
    slots = [
        {"slot": "doctor_name", "start": 4, "exclusive_end": 13},
        {"slot": "city", "start": 17, "exclusive_end": 21},
        {"slot": "appointment_time", "start": 25, "exclusive_end": 29},
    ]
    turn = {"utterance": "See Dr. Byron in Napa at noon", "frames": [{"slots": slots}]}
    (text,) = read_dialogues(json.dumps([{"turns": [turn]}]))
    assert marked(text) == [("name", "Byron"), ("place", "Napa")]


def test_a_blank_gets_a_name_unless_it_hides_an_oath():
    (comment,) = read_go_emotions("Oh my [NAME], no\t1\ta\nMaybe [NAME] met Zorbel on Tuesday\t2\tb\n")
    text = with_blanks_filled(comment, random.Random(0), lambda words: "Ada", lambda word: False)
    assert marked(text) == [
        ("name", "Ada"),
        ("maybe:company", "Zorbel"),
        ("maybe:name", "Zorbel"),
        ("maybe:company", "Tuesday"),
    ]


def test_most_posts_lose_their_last_links():
    post = filled("Ask {} http://example.org/a", "name", "Ada")
    stream = random.Random(0)
    posts = [without_links(post, stream) for _ in range(100)]
    assert 60 < posts.count(filled("Ask {}", "name", "Ada")) < 100


def test_the_name_pool_has_no_surname_of_the_battery():
    surnames = ["Byron", "Valtonen", "Okafor", "Lindqvist", "Moreau", "Tanaka", "Novak", "Haddad"]
    texts = [filled("Ask {}.", "name", f"Ada {surname}") for surname in surnames]
    pool = NamePool(texts, random.Random(0), lambda words: "Made Up")
    drawn = {pool.draw(2) for _ in range(200)}
    assert drawn == {"Made Up", *(f"Ada {surname}" for surname in surnames if half_of(surname) == "training")}


def test_a_pass_has_no_text_that_is_held_out(monkeypatch):
    writer = SimpleNamespace(stream=random.Random(0), name=lambda words: "Ada")
    monkeypatch.setattr("gates.data.mixture.Writer", lambda seed: writer)
    monkeypatch.setattr("gates.data.source_code._standard_library_lines", list)
    monkeypatch.setattr("gates.data.mixture._PASSAGES", 0)
    monkeypatch.setattr("gates.data.mixture._CODE_LINES", 0)
    monkeypatch.setattr("gates.data.source_code._prose_lines", list)
    texts = [Labelled(str(place)) for place in range(560)]
    mixture = Mixture([Corpus("numbers", "", "", [])], {"numbers": texts}, seed=0)
    left_out = set(range(560)) - {int(text.text) for text in mixture.draw_pass()}
    assert left_out == set(filter(held_out, range(560))) == set(range(280, 320))
