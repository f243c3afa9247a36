# /// script
# requires-python = ">=3.11"
# dependencies = ["numpy>=2"]
# ///
"""How far a random walk strays in STEPS steps. The answer is close to the square root of STEPS."""

import sys

import numpy as np

steps = int(sys.argv[1])
rights = np.random.default_rng(steps).binomial(steps, 0.5, size=1_000_000)
distance = np.sqrt(np.mean((2.0 * rights - steps) ** 2))
print(f"{steps} steps: {distance:.1f}")
print(f"numpy {np.__version__} from {np.__file__}")
