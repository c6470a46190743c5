"""Reads and compares mathematical answers with math-verify."""

import atexit
import logging
import math
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from functools import lru_cache
from typing import Any, TypeVar

__all__ = ["same_value", "simplest"]

T = TypeVar("T")

# math-verify's own limit, for each step of its work.
_SECONDS_PER_STEP = 5
# After this the worker is killed. It allows for the worker's start on a busy machine.
_SECONDS_IN_ALL = 120
# A worker that has had nothing to do for so long ends, and frees its memory.
_SECONDS_IDLE = 120
# Below this size, math-verify's six decimal places are too few, and numbers must also agree to a relative tolerance.
_SMALL = 0.01
_SMALL_TOLERANCE = 1e-4
_ONE_AT_A_TIME = threading.Lock()
_worker: Any = None


@lru_cache(4096)
def same_value(key: str, given: str) -> bool:
    """Whether two expressions in LaTeX are equal."""
    return bool(_run_in_worker(_verify, key, given))


@lru_cache(4096)
def simplest(expression: str) -> str | None:
    """Work an expression in LaTeX out to a fraction in its lowest terms. Return None if it is not rational."""
    return _run_in_worker(_as_fraction, expression)


def _run_in_worker(work: Callable[..., T], *expressions: str) -> T | None:
    """Call `work` in another process, and return None if it takes too long or the process dies.

    math-verify's time limit works only on a main thread, and not at all inside one huge power.
    """
    from joblib.externals.loky import ProcessPoolExecutor

    global _worker
    with _ONE_AT_A_TIME:
        _worker = _worker or ProcessPoolExecutor(1, timeout=_SECONDS_IDLE)
        try:
            result: T = _worker.submit(work, *expressions).result(_SECONDS_IN_ALL)
        except (TimeoutError, BrokenExecutor):
            _stop_worker()
            return None
    return result


@atexit.register
def _stop_worker() -> None:
    global _worker
    if _worker:
        _worker.shutdown(kill_workers=True)
    _worker = None


def _parse(expression: str) -> list[Any]:
    from math_verify import parse

    logging.getLogger("math_verify").disabled = True
    return [*parse(rf"\boxed{{{expression}}}", parsing_timeout=_SECONDS_PER_STEP)]


def _verify(key: str, given: str) -> bool:
    """Whether two expressions are equal. This runs in the worker."""
    from math_verify import verify

    parsed_key = _parse(key)
    parsed_given = _parse(given)
    if not verify(parsed_key, parsed_given, timeout_seconds=_SECONDS_PER_STEP):
        return False
    return not _differ_though_small(parsed_key[0], parsed_given[0])


def _differ_though_small(parsed_key: Any, parsed_given: Any) -> bool:
    """Whether two values are small numbers that differ. To math-verify, which rounds, all tiny numbers are zero."""
    try:
        key = float(parsed_key)
        given = float(parsed_given)
    except (TypeError, ValueError, OverflowError):
        return False
    return max(abs(key), abs(given)) < _SMALL and not math.isclose(key, given, rel_tol=_SMALL_TOLERANCE)


def _as_fraction(expression: str) -> str | None:
    """Work an expression out exactly, with its decimals taken as fractions. This runs in the worker."""
    import sympy
    from math_verify.errors import TimeoutException
    from math_verify.utils import timeout

    value: Any = next(iter(_parse(expression)), None)
    try:
        decimals = {decimal: sympy.Rational(str(decimal)) for decimal in value.atoms(sympy.Float)}
        exact = timeout(_SECONDS_PER_STEP)(lambda: value.xreplace(decimals).doit())()
        return str(exact) if exact.is_Rational else None
    except (Exception, TimeoutException):
        return None
