import gc
import weakref

from idlepool import garbage


class _Ring:
    def __init__(self):
        self.itself = self


def test_a_cycle_that_outlives_a_long_search_waits_for_the_thaw(monkeypatch):
    monkeypatch.setattr(garbage, "_LONGEST_SEARCH_SECONDS", -1)
    ring = _Ring()
    alive = weakref.ref(ring)
    garbage.keep_searches_short()
    try:
        gc.collect(0)
        del ring
        gc.collect()
        assert alive()
    finally:
        gc.callbacks.pop()
        garbage.thaw()
    gc.collect()
    assert not alive()
