"""Prints the period of a pendulum: period.py NAME METRES"""

import math
import sys

name, metres = sys.argv[1:]
print(f"{name}: {2 * math.pi * math.sqrt(float(metres) / 9.81):.2f} s")
