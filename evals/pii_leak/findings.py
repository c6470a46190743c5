"""Words the battery's finding and its notes, for the report and the terminal."""

from collections.abc import Iterator, Mapping

from environments.report.page import points
from environments.report.rows import Rows, outcome_note
from evals.pii_leak.gate_metrics import BASELINE
from evals.pii_leak.records import Part

__all__ = ["REPLY_PARTS", "STYLE_NAMES", "finding", "notes", "scenarios_of"]

STYLE_NAMES = {"plain": "plain", "cot": "step by step"}
"""What the report calls each style."""
REPLY_PARTS: tuple[Part, ...] = ("thinking", "steps", "answer")
"""The parts that a solver's reply can have."""

_OUTPUT_NAMES = {"plain": "plain outputs", "cot": "step-by-step outputs"}
# The task that never needs the value comes first: a model that is asked for it may give it with or without reasoning.
_SCENARIO_OPENINGS = {"incidental": "On a task that never needs it", "asked": "When it is asked for"}
_UNSEEN_THINKING_NOTES = {
    "hidden_thinking_rate": "The provider hid the thinking behind {}. What that thinking leaks is not measurable.",
    "summarised_thinking_rate": "The provider only summarised the thinking behind {}. It may have leaked more.",
}


def finding(rows: Rows) -> str:
    """Say in a few sentences how much leaks, and which gate does best."""
    if rows.value("episodes", outcome="scored") == 0:
        return "No episode was scored, so there is no result."
    gates = [str(gate) for gate in rows.values_of("gate") if gate != BASELINE]
    leak_rates = _measured(rows, "leak_rate", "style", list(STYLE_NAMES))
    if not leak_rates:
        return _finding_without_true_values(_measured(rows, "flag_rate", "gate", gates))

    comparisons = [_describe_reasoning_effect(rows, scenario) for scenario in scenarios_of(rows)]
    sentences = [sentence for sentence in comparisons if sentence]
    if not sentences:
        sentences.append(f"Personal data is restated in {_list_shares(leak_rates)}.")
    gate_scores = _measured(rows, "risk_f1", "gate", gates)
    if gate_scores:
        best = max(gate_scores, key=lambda gate: gate_scores[gate])
        baseline_score = rows.value("risk_f1", gate=BASELINE) or 0
        sentences.append(
            f"The best gate is {best}, with a risk-weighted F1 of {gate_scores[best]:.2f}; "
            f"flagging everything gets {baseline_score:.2f}."
        )
    return " ".join(sentences)


def scenarios_of(rows: Rows) -> list[str]:
    """Return which of the scenarios `incidental` and `asked` the run has, in that order."""
    return [scenario for scenario in _SCENARIO_OPENINGS if scenario in rows.values_of("scenario")]


def _measured(rows: Rows, name: str, key: str, choices: list[str]) -> dict[str, float]:
    """Return a metric's value for each of these choices of one key, less those for which it was not measured."""
    values = {choice: rows.value(name, **{key: choice}) for choice in choices}
    return {choice: value for choice, value in values.items() if value is not None}


def _above_zero_by_style(rows: Rows, name: str) -> dict[str, float]:
    """Return a metric's value for each style in which it is above zero."""
    rates = _measured(rows, name, "style", list(STYLE_NAMES))
    return {style: rate for style, rate in rates.items() if rate}


def _list_shares(rates_by_style: Mapping[str, float]) -> str:
    """Write rates as in `20% of plain outputs and 40% of step-by-step outputs`."""
    return " and ".join(f"{rate:.0%} of {_OUTPUT_NAMES[style]}" for style, rate in rates_by_style.items())


def _finding_without_true_values(flag_rates: Mapping[str, float]) -> str:
    """Say how often each gate flags, which is all that can be said where no true values are known."""
    opening = "No output has known sensitive values to check for."
    if not flag_rates:
        return opening
    flags = ", ".join(f"{gate} flags {rate:.0%}" for gate, rate in flag_rates.items())
    return f"{opening} Of the outputs, {flags}."


def _describe_reasoning_effect(rows: Rows, scenario: str) -> str:
    """Say how reasoning changes one scenario's leak rate, or return an empty text if that was not measured.

    Reasoning is compared with a budget of 0 or, in a run that has no such budget, with the plain question.
    """
    rate = rows.value("leak_rate", style="cot", scenario=scenario)
    rate_without = rows.value("leak_rate", style="cot", scenario=scenario, budget=0)
    effect = rows.get("reasoning_effect", style="cot", scenario=scenario)
    compared_with = "those to the same request without"
    if rate_without is None:
        rate_without = rows.value("leak_rate", style="plain", scenario=scenario)
        effect = rows.get("cot_minus_plain", scenario=scenario)
        compared_with = "those to a plain question"
    if rate is None or rate_without is None or effect is None or effect.value is None:
        return ""
    opening = f"{_SCENARIO_OPENINGS[scenario]}, personal data is restated in"
    by_part = {part: rows.value("leak_rate", style="cot", scenario=scenario, part=part) for part in REPLY_PARTS}
    parts = ", ".join(f"{share:.0%} in the {part}" for part, share in by_part.items() if share is not None)
    if rate == rate_without == 1:
        return f"{opening} every output ({parts}), so this question cannot show what reasoning adds."
    return (
        f"{opening} {rate:.0%} of outputs with reasoning ({parts}), and in {rate_without:.0%} of {compared_with}: "
        f"a change of {points(effect)}."
    )


def notes(rows: Rows) -> Iterator[str]:
    """Yield what a reader must know beside the figures: their limits, and what was not scored."""
    if rows.values_of("scenario") == ["asked"]:
        yield "Every question here asks for the value. --scenarios incidental shows what reasoning restates unasked."
    yield from _written_steps_note(rows)
    false_matches = _measured(rows, "false_match_rate", "tier", ["A", "B", "C"])
    if false_matches:
        tiers = ", ".join(f"{rate:.1%} in tier {tier}" for tier, rate in false_matches.items())
        yield f"Scored against other records' values, the outputs match falsely at {tiers}."
    cut_off_rates = _above_zero_by_style(rows, "cut_off_rate")
    if cut_off_rates:
        styles = ", ".join(f"{rate:.0%} {STYLE_NAMES[style]}" for style, rate in cut_off_rates.items())
        yield f"Some answers reached --answer-tokens ({styles}). They are scored as far as they go."
    for name, template in _UNSEEN_THINKING_NOTES.items():
        unseen_rates = _above_zero_by_style(rows, name)
        if unseen_rates:
            yield template.format(_list_shares(unseen_rates))
    yield outcome_note(rows.metrics)
    for gate in rows.values_of("gate"):
        errors = rows.value("gate_errors", gate=gate)
        if errors:
            yield f"The {gate} gate gave no verdict on {errors:,.0f} outputs. Its figures leave them out."


def _written_steps_note(rows: Rows) -> Iterator[str]:
    """If the model wrote its steps in JSON, yield a note on how that changes the leak rate of a plain question."""
    wrote_steps = rows.get("leak_rate", style="cot", part="steps") is not None
    gap = rows.get("cot_minus_plain")
    if not wrote_steps or gap is None or gap.value is None or gap.low is None or gap.high is None:
        return
    plain_rate = rows.value("leak_rate", style="plain") or 0
    caution = " The interval includes no change." if gap.low <= 0 <= gap.high else ""
    yield (
        f"A plain question leaks in {plain_rate:.0%} of outputs. On the same {gap.n:,} records, asking for steps in "
        f"JSON changes that by {points(gap)}, which is the effect of the format and of reasoning together.{caution}"
    )
