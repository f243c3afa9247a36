from ipaddress import ip_address

from idlepool.manager.throttle import FREE_FAILURES, SECONDS_PER_FAILURE, Throttle

ONE = ip_address("192.0.2.1")


def test_a_burst_is_free_and_a_flood_is_forgiven_at_the_same_pace_as_a_trickle():
    throttle = Throttle()
    assert [throttle.note_failure(ONE, 0) for _ in range(1000)].count(False) == FREE_FAILURES
    assert not throttle.note_failure(ONE + 1, 0)
    assert [throttle.note_failure(ONE, SECONDS_PER_FAILURE) for _ in range(2)] == [False, True]


def test_an_ipv6_network_counts_as_one_caller():
    throttle, first = Throttle(), ip_address("2001:db8::")
    assert [throttle.note_failure(first + number, 0) for number in range(100)].count(False) == FREE_FAILURES
    assert not throttle.note_failure(first + (1 << 64), 0)


def test_memory_is_bounded_and_a_steady_offender_is_the_last_to_be_forgotten():
    throttle, free = Throttle(), 0
    for number in range(1, 30_000):
        throttle.note_failure(ONE + number, 0)
        free += number % 1000 == 0 and not throttle.note_failure(ONE, 0)
    assert len(throttle) == 10_000 and free == FREE_FAILURES
