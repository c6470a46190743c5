"""Habits of plain code that ruff has no rule for."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = ("agents", "environments", "evals", "gates", "protocols", "training")


def faults_in(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.IfExp):
            inner = [part for part in ast.walk(node) if part is not node]
            if any(isinstance(part, ast.IfExp | ast.NamedExpr) for part in inner):
                yield node.lineno, "a conditional expression holds another, or binds a name"
        elif getattr(node, "id", None) == "each" or getattr(node, "arg", None) == "each":
            yield node.lineno, "`each` does not say what it holds"


@pytest.mark.parametrize("source", ["a if b else c if d else e", "a if (a := b) else c", "[each for each in a]"])
def test_a_fault_is_found(source):
    assert list(faults_in(source))


@pytest.mark.parametrize("package", PACKAGES)
def test_the_source_is_plain(package):
    faults = [
        f"{path.relative_to(ROOT)}:{line}: {fault}"
        for path in (ROOT / package).rglob("*.py")
        for line, fault in faults_in(path.read_text(encoding="utf-8"))
    ]
    assert faults == []
