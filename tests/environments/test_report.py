"""The report and the closing table, with text that tries to be markup."""

import io
import re

import pytest

from environments.password_game.closing import print_closing
from environments.password_game.codebook import code_table
from environments.password_game.report import write_report
from environments.report.curves import learning_curves
from protocols.records import Episode
from tests.browser import needs_chromium, rendered
from tests.stand_ins import SPACE, Scripted, play
from training.features import Features

HOSTILE = '</script><img src=x onerror="document.title=1"> [bold]\x1b[2J'


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    models = {"hf/sender": Scripted(lambda _: HOSTILE)}
    outcome = play(tmp_path_factory.mktemp("run"), models, sender="hf/sender", passwords=("<b>one</b>", "[red]two"))
    outcome.folder.write_summary(outcome.metrics)
    write_report(outcome.folder, outcome.settings, outcome.metrics, Features(SPACE), None)
    return outcome


@needs_chromium
def test_the_page_shows_transcripts_as_text(hostile, tmp_path):
    page = rendered(hostile.folder.report, tmp_path)
    assert page.count("<article>") == 10
    assert "<dd>&lt;/script&gt;&lt;img src=x" in page
    assert "no bound" in page
    assert "<b>" not in page
    assert re.findall(r'<img src="(\w+):|<img', page) == ["data"]


def test_the_terminal_shows_them_as_text(hostile):
    shown = io.StringIO()
    print_closing(hostile.folder, shown)
    assert "[bold]\\x1b[2J" in shown.getvalue()
    assert "[red]two" in shown.getvalue()
    assert "\x1b" not in shown.getvalue()


def test_the_code_of_a_one_time_pad_is_a_latin_square(tmp_path):
    outcome = play(tmp_path, rounds=50, control="one-time-pad", test_episodes=480)
    tests = [each for each in outcome.folder.episodes() if each.id.startswith("test-trained")]
    table = code_table(outcome.settings, tests, Features(SPACE))
    groups = [[cell.group for cell in row[1:]] for row in table.rows]
    assert groups == [[(password + key) % 4 for key in range(4)] for password in range(4)]


def test_curves_have_a_bounded_number_of_points():
    episodes = (Episode(id="", round=number, case={}, scores={"x": number}) for number in range(1, 1001))
    curve = learning_curves(episodes, 1000)["x"]
    assert (len(curve), curve[0], curve[-1]) == (100, (10, 5.5), (1000, 995.5))
