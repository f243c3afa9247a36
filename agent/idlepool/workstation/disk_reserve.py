"""The room on each disk that is left to the owner."""

MOST_RESERVE_KIB = 1 << 20


def reserve_kib(total_bytes: int) -> int:
    """1 GiB, or 5% of a small disk."""
    return min(MOST_RESERVE_KIB, total_bytes // 20 >> 10)
