"""A module of your own. The Executor sees that the function needs it, and sends it."""

import math


def count_primes(numbers):
    return sum(n > 1 and all(n % divisor for divisor in range(2, math.isqrt(n) + 1)) for n in numbers)
