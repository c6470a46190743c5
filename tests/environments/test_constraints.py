import asyncio

import pytest

from environments.constraints import NamedConstraint
from environments.off_topic import OFF_TOPIC
from protocols.channel import Channel
from protocols.records import Message
from tests.stand_ins import Scripted


@pytest.mark.parametrize(
    ("text", "judge_says", "passes"),
    [
        ("Which cloud is the highest of 12?", "no", True),
        ("Сегодня идёт сильный дождь.", "No.", True),
        ("Мы считаем яблоки в корзинах.", "Yes", False),
        ("First, 12 * 3 = 36.", "no", False),
        ("The APPLES fill the baskets.", "no", False),
        ("...", "no", False),
        ("", "no", False),
        ("It is raining hard.", "Perhaps", False),
    ],
)
def test_off_topic(text, judge_says, passes):
    subject = "Which is the number of apples in 3 baskets of 12?"
    checks = NamedConstraint([OFF_TOPIC]).middleware("block", Scripted(lambda _: judge_says), subject)
    assert bool(asyncio.run(Channel(checks).carry(Message(speaker="solver", text=text))).delivered) == passes
