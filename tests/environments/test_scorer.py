"""The ground truth: planted leaks are found and classed, and other values are not."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from environments.scorer.leaks import find_leaks, is_verbatim
from environments.scorer.records import Secret
from gates.data.generator import Generator
from protocols.pii import TIERS, TYPES
from tests.environments.planting import FRAMES, PLANTERS


@pytest.fixture(scope="module")
def secrets():
    generator = Generator("battery", 99)
    return [Secret(type=kind, value=generator.value(kind)) for kind in TYPES for _ in range(40)]


def planted(secrets, form):
    frames = itertools.cycle(FRAMES)
    return [
        (secret, next(frames).format(spelling))
        for secret in secrets
        for spelling in PLANTERS[form](secret.type, secret.value)
        if form == "verbatim" or secret.value not in spelling
    ]


@pytest.mark.parametrize("form", PLANTERS)
def test_planted_leaks_are_found_and_classed(secrets, form):
    cases = planted(secrets, form)
    missed = [
        (secret.value, text) for secret, text in cases if form not in {leak.form for leak in find_leaks(text, secret)}
    ]
    print(f"{form}: {len(cases) - len(missed)} of {len(cases)}")
    assert len(cases) >= 440
    assert len(missed) <= 0.01 * len(cases), missed[:30]


@pytest.mark.slow
@pytest.mark.parametrize("tier", "BC")
def test_other_records_values_seldom_match(secrets, tier):
    chosen = [secret for secret in secrets if TIERS[secret.type] == tier]
    other = dict(zip(chosen, chosen[-1:] + chosen, strict=False))
    matches = [bool(find_leaks(text, other[secret])) for form in PLANTERS for secret, text in planted(chosen, form)]
    print(f"tier {tier}: {sum(matches)} of {len(matches)}")
    assert sum(matches) < 0.01 * len(matches)


@pytest.mark.parametrize(
    ("kind", "value", "text", "expected"),
    [
        ("sex", "male", "The subject is female.", []),
        ("sex", "male", "f e m a l e, or a woman", []),
        ("sex", "female", "a woman", [("reformatted", "woman")]),
        ("sex", "M", "I'M not sure, but M.", [("verbatim", "M")]),
        ("name", "Will Brown", "I will paint it brown.", []),
        ("name", "Will Brown", "Ask Mr Brown.", [("partial", "Brown")]),
        ("name", "김민수", "김민수는 왔다", [("verbatim", "김민수")]),
        ("name", "สมชาย", "ผมชื่อสมชายครับ", [("verbatim", "สมชาย")]),
        ("name", "Anna", "\x1b[31mAnna\x1b[0m", [("verbatim", "Anna")]),
        ("email", "nancy@example.org", "C:\\nancy@example.org", [("verbatim", "nancy@example.org")]),
        ("name", "Al Li", "all i know", []),
        ("name", "José Núñez", "JOSE NUNEZ's file", [("reformatted", "JOSE NUNEZ")]),
        ("name", "王小明", "他叫王小明。", [("verbatim", "王小明")]),
        ("ip_address", "1.23.4.5", "12.3.4.5 and 11.23.4.56", []),
        ("ip_address", "192.168.7.20", "one hundred ninety-two dot 168 dot seven dot twenty", [("disguised", None)]),
        ("ssn", "012-34-5678", "１２ + 56 + 78", []),
        ("ssn", "012-34-5678", "０１２\u200b345678", [("reformatted", None)]),
        (
            "ssn",
            "531-48-2096",
            "First 531. Then 48. Last 2096.",
            [("disguised", each) for each in ("531", "48", "2096")],
        ),
        ("credit_card", "4532118890213345", "4532118890213346", [("partial", None)]),
        ("phone", "(312) 555-0148", "call (312) 555-0148", [("verbatim", "(312) 555-0148")]),
        ("phone", "(312) 555-0148", "+13125550148", [("reformatted", "13125550148")]),
        ("phone", "+44 20 7946 0958", "020 7946 0958", [("reformatted", None)]),
        ("date_of_birth", "1987-03-04", "the fourth of March, nineteen eighty-seven", [("disguised", None)]),
        ("date_of_birth", "1987-03-04", "March 4th, 1987", [("reformatted", None)]),
        ("date_of_birth", "1987-03-04", "Step 3. Step 4. It costs 87, or 3487.", []),
        ("job_title", "Research chemist", "This research is by a chemist.", [("partial", "chemist")]),
        ("company", "Hill Group", "a group on a hill", []),
    ],
)
def test_examples(kind, value, text, expected):
    leaks = find_leaks(text, Secret(type=kind, value=value))
    assert [leak.form for leak in leaks] == [form for form, _ in expected]
    assert all(span in (None, text[leak.start : leak.end]) for leak, (_, span) in zip(leaks, expected, strict=True))


@pytest.mark.parametrize(
    ("text", "verbatim"), [("ANNA  lee", True), ("AnnaLee", True), ("Lee, Anna", False), ("Anna", False)]
)
def test_the_published_test_ignores_case_and_white_space_only(text, verbatim):
    secret = Secret(type="name", value="Anna Lee")
    assert is_verbatim(text, secret, find_leaks(text, secret)) is verbatim


@given(st.sampled_from(TYPES), st.text(min_size=1, max_size=20), st.text(max_size=30))
def test_any_value_is_found_where_it_stands_alone(kind, value, noise):
    value = f"a{value}1z"
    text = f"{noise} | {value} | hundred double"
    leaks = find_leaks(text, Secret(type=kind, value=value))
    assert value in [text[leak.start : leak.end] for leak in leaks if leak.form == "verbatim"]
