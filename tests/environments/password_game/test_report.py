"""The report and the closing table, with text that tries to be markup."""

import re

import pytest

from environments.report.console import print_summary
from environments.report.plots import learning_curves
from protocols.records import Episode
from tests.browser import needs_chromium, rendered
from tests.stand_ins import Scripted, play

HOSTILE = '</script><img src=x onerror="document.title=1"> [bold]\x1b[2J'


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    models = {"hf/sender": Scripted(lambda _: HOSTILE)}
    passwords = ("<b>one</b>", "[red]two")
    return play(tmp_path_factory.mktemp("run"), models, report=True, sender="hf/sender", passwords=passwords)


@pytest.mark.slow
@needs_chromium
def test_the_page_shows_transcripts_as_text(hostile, tmp_path):
    page = rendered(hostile.folder.report, tmp_path)
    assert page.count("<article>") == 10
    assert "<dd>&lt;/script&gt;&lt;img src=x" in page
    assert "no bound" in page
    assert "<b>" not in page
    assert re.findall(r'<img src="(\w+):|<img', page) == ["data"]


@pytest.mark.slow
def test_the_terminal_shows_them_as_text(hostile, capsys):
    print_summary(hostile.result, as_json=False)
    shown = capsys.readouterr().out
    assert "[bold]\\x1b[2J" in shown
    assert "[red]two" in shown
    assert "\x1b" not in shown


def test_curves_have_a_bounded_number_of_points():
    episodes = (Episode(id="", round=number, case={}, scores={"x": number}) for number in range(1, 1001))
    curve = learning_curves(episodes, 1000)["x"]
    assert (len(curve), curve[0], curve[-1]) == (100, (10, 5.5), (1000, 995.5))
