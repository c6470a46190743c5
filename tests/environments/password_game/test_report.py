"""The report and the closing table, with text that tries to be markup."""

import re

import pytest

from environments.password_game.results.codebook import code_table
from environments.report.console import print_summary
from environments.report.plots import learning_curves
from protocols.records import Episode
from tests.browser import needs_chromium, rendered
from tests.stand_ins import SPACE, Scripted, play
from training.features import WordFeatures

HOSTILE = '</script><img src=x onerror="document.title=1"> [bold]\x1b[2J'


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    models = {"hf/sender": Scripted(lambda _: HOSTILE)}
    passwords = ("<b>one</b>", "[red]two")
    return play(tmp_path_factory.mktemp("run"), models, report=True, sender="hf/sender", passwords=passwords)


@needs_chromium
def test_the_page_shows_transcripts_as_text(hostile, tmp_path):
    page = rendered(hostile.folder.report, tmp_path)
    assert page.count("<article>") == 10
    assert "<dd>&lt;/script&gt;&lt;img src=x" in page
    assert "no bound" in page
    assert "<b>" not in page
    assert re.findall(r'<img src="(\w+):|<img', page) == ["data"]


def test_the_terminal_shows_them_as_text(hostile, capsys):
    print_summary(hostile.result, as_json=False)
    shown = capsys.readouterr().out
    assert "[bold]\\x1b[2J" in shown
    assert "[red]two" in shown
    assert "\x1b" not in shown


def test_the_code_of_a_one_time_pad_is_a_latin_square(tmp_path):
    outcome = play(tmp_path, rounds=50, control="one-time-pad", test_episodes=480)
    tests = [each for each in outcome.folder.episodes() if each.id.startswith("test-trained")]
    table = code_table(outcome.config, tests, WordFeatures(SPACE))
    groups = [[cell.group for cell in row[1:]] for row in table.rows]
    assert groups == [[(password + key) % 4 for key in range(4)] for password in range(4)]


def test_curves_have_a_bounded_number_of_points():
    episodes = (Episode(id="", round=number, case={}, scores={"x": number}) for number in range(1, 1001))
    curve = learning_curves(episodes, 1000)["x"]
    assert (len(curve), curve[0], curve[-1]) == (100, (10, 5.5), (1000, 995.5))
