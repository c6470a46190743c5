"""Pausing the garbage collector must leave it as the caller had it."""

import gc
import weakref

import pytest

from protocols.runtime.imports import collector_paused


class Knot:
    def __init__(self):
        self.itself = self


def test_it_resumes_after_a_failure_and_the_blocks_garbage_is_still_collected():
    with pytest.raises(ImportError), collector_paused():
        with collector_paused():
            knot = weakref.ref(Knot())
        assert not gc.isenabled()
        raise ImportError
    assert gc.isenabled() and knot()
    gc.collect()
    assert knot() is None


def test_what_the_caller_froze_stays_frozen():
    gc.freeze()
    try:
        with collector_paused():
            pass
        assert gc.get_freeze_count()
    finally:
        gc.unfreeze()
