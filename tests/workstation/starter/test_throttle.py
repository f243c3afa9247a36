import threading

import pytest

from idlepool.workstation.starter import throttle


class WoundClock:
    """Stands in for both the clock and the event that a throttle waits on."""

    def __init__(self):
        self.now, self.on_wait = 0.0, lambda: None

    def monotonic(self):
        return self.now

    def wait(self, seconds):
        self.now += max(seconds, 1e-6)
        return self.on_wait()


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(throttle, "time", wound := WoundClock())
    return wound


def test_work_takes_as_long_as_the_rate_says_and_idle_time_earns_no_burst(clock):
    limited = throttle.Throttle()
    limited.set_rate(1000)
    clock.now = 500
    for _ in range(10):
        limited.spend(700, clock)
    assert clock.now == pytest.approx(507, abs=0.001)


def test_a_rate_of_nothing_holds_even_the_first_byte_until_it_is_lifted(clock):
    held = throttle.Throttle()
    held.set_rate(0)
    clock.on_wait = lambda: held.set_rate(None) if clock.now >= 60 else None
    held.spend(0, clock)
    assert clock.now == 60


def test_work_that_is_called_off_does_not_wait():
    held, called_off = throttle.Throttle(), threading.Event()
    held.set_rate(0)
    waiter = threading.Thread(target=held.spend, args=(1, called_off))
    waiter.start()
    called_off.set()
    waiter.join(30)
    assert not waiter.is_alive()
