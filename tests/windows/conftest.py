"""These run on Windows, real or under wine. Elsewhere, stories/test_windows_suite.py runs them."""

import ctypes
import sys

import pytest

collect_ignore_glob = [] if sys.platform == "win32" else ["*.py"]


def pytest_runtest_setup(item):
    if item.get_closest_marker("real_windows") and hasattr(ctypes.windll.ntdll, "wine_get_version"):
        pytest.skip("wine accepts this and does not enforce it")
