"""A static program that does to files what its arguments say."""

import subprocess
from pathlib import Path

SOURCE = Path(__file__).with_suffix(".c")


def build_errands(path):
    subprocess.run(["gcc", "-w", "-static", SOURCE, "-o", path], check=True)
    return path
