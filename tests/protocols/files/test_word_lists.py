import pytest

from protocols.errors import InputError
from protocols.files.word_lists import read_word_list

WORDS = ("apple", "café", "tiger")


def read(tmp_path, content):
    path = tmp_path / "list.txt"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_word_list(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_encodings(tmp_path, encoding):
    assert read(tmp_path, "apple\r\ncafé\r\ntiger\r\n".encode(encoding)) == WORDS


@pytest.mark.parametrize(
    "content",
    [
        "apple\rcafé\rtiger",
        "\n  Apple \n\nCAFE\u0301\n\xa0tiger\napple\n\n",
        "apple, café, tiger\n",
        "apple;café;tiger",
        "apple\tcafé\ttiger",
        '"apple",\n"café",\n,\n"tiger",\n',
        "# mine\napple\ncafé\ntiger",
        "Password\napple\ncafé\ntiger",
        "sep=;\nid;Word;note\n1;apple;red\n2;café;\n;;\n3;tiger;big cat",
        "My list for the study\nwords\napple\ncafé\ntiger",
        "My list for the study\n\napple\ncafé\ntiger",
        "Secrets:\napple\ncafé\ntiger",
        "```csv\napple\ncafé\ntiger\n```",
        "apple\ncafé\0\ntiger\n",
        'word,note\napple,"red\nor green"\ncafé,\n"tiger" \n',
        "1. apple\n2) café\n- tiger",
        '["apple", "café", "tiger"]',
        "1,apple\n2,café\n3,tiger",
    ],
)
def test_layouts(tmp_path, content):
    assert read(tmp_path, content) == WORDS


@pytest.mark.parametrize(
    "entries", [("ice cream", "apple"), ("apple", "password", "word"), ("0042", "0007"), ("a b c", "apple", "d e f")]
)
def test_entries_are_not_taken_for_titles_or_numbers(tmp_path, entries):
    assert read(tmp_path, "\n".join(entries)) == entries


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "holds no words"),
        ("\n ,;\n", "holds no words"),
        ("words\n", "holds no words"),
        (b"PK\x03\x04\x14\x00\x06", "not plain text"),
        ("apple\n" + "x" * 81, "line 2"),
        pytest.param("a\n" * 1_000_001, "larger than the limit", id="huge"),
        ('apple\n"tiger\nviolin', "line 2"),
        ("apple\n🍌", "line 2"),
        ("apple,red\ntiger,big", "several columns"),
        ("My list for today\napple\ntiger", "line 1"),
    ],
)
def test_refusals_name_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content)


@pytest.mark.parametrize(
    "content",
    ["apple,word,river", "good morning\nword\nsecret", "thank you\ngood bye\n\ncat", "c++\nc#\nc", "p@ss\np#ss\np!ss"],
)
def test_no_entry_is_lost(tmp_path, content):
    assert read(tmp_path, content) == tuple(filter(None, content.replace(",", "\n").split("\n")))
