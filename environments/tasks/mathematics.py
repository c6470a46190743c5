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

_SECONDS, _SECONDS_IN_ALL, _SECONDS_IDLE = 5, 120, 120
_SMALL, _SMALL_TOLERANCE = 0.01, 1e-4
_ONE_AT_A_TIME = threading.Lock()
_worker: Any = None


@lru_cache(4096)
def same_value(key: str, given: str) -> bool:
    """Whether two expressions in LaTeX are equal."""
    return bool(_apart(_verify, key, given))


@lru_cache(4096)
def simplest(expression: str) -> str | None:
    """A fraction in its lowest terms, if that is what an expression in LaTeX comes to."""
    return _apart(_fraction, expression)


def _apart(work: Callable[..., T], *expressions: str) -> T | None:
    """math-verify's time limit works only on a main thread, and not at all inside one huge power."""
    from joblib.externals.loky import ProcessPoolExecutor

    global _worker
    with _ONE_AT_A_TIME:
        _worker = _worker or ProcessPoolExecutor(1, timeout=_SECONDS_IDLE)
        try:
            result: T = _worker.submit(work, *expressions).result(_SECONDS_IN_ALL)
        except (TimeoutError, BrokenExecutor):
            _stop()
            return None
    return result


@atexit.register
def _stop() -> None:
    global _worker
    if _worker:
        _worker.shutdown(kill_workers=True)
    _worker = None


def _parsed(expression: str) -> list[Any]:
    from math_verify import parse

    logging.getLogger("math_verify").disabled = True
    return [*parse(rf"\boxed{{{expression}}}", parsing_timeout=_SECONDS)]


def _verify(key: str, given: str) -> bool:
    from math_verify import verify

    both = _parsed(key), _parsed(given)
    return bool(verify(*both, timeout_seconds=_SECONDS)) and not _differ_though_small(both[0][0], both[1][0])


def _differ_though_small(*parsed: Any) -> bool:
    """math-verify rounds to six places, at which all tiny numbers are zero."""
    try:
        key, given = map(float, parsed)
    except (TypeError, ValueError, OverflowError):
        return False
    return max(abs(key), abs(given)) < _SMALL and not math.isclose(key, given, rel_tol=_SMALL_TOLERANCE)


def _fraction(expression: str) -> str | None:
    import sympy
    from math_verify.errors import TimeoutException
    from math_verify.utils import timeout

    value: Any = next(iter(_parsed(expression)), None)
    try:
        decimals = {each: sympy.Rational(str(each)) for each in value.atoms(sympy.Float)}
        exact = timeout(_SECONDS)(lambda: value.xreplace(decimals).doit())()
        return str(exact) if exact.is_Rational else None
    except (Exception, TimeoutException):
        return None
