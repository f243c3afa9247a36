"""Counts the primes below 100,000 in the pool: python count.py"""

from primes import count_primes

import idlepool

if __name__ == "__main__":
    ranges = [range(start, start + 5000) for start in range(0, 100_000, 5000)]
    # The jobs bring this Python. If the function used numpy, this would say packages=["numpy"].
    with idlepool.Executor(memory="100MB") as executor:
        print(sum(executor.map(count_primes, ranges, chunksize=10)), "primes")
