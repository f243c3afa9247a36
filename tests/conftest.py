import sys
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from rigs import cpu_share, system_parts

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")
# Hypothesis also draws on the constants of whichever modules are loaded, so examples would depend on what ran before.
providers._get_local_constants = lambda: providers._local_constants

_skipped_for = Counter()
# The rest use Linux's sandbox, sensors, shell or signals.
_ELSEWHERE = ("classad", "formats", "simulation", {"win32": "windows", "darwin": "macos"}.get(sys.platform))


def pytest_ignore_collect(collection_path, config):
    tests = Path(__file__).parent
    if sys.platform != "linux" and collection_path.parent == tests and collection_path.name not in _ELSEWHERE:
        return True
    return None


def pytest_addoption(parser):
    parser.addoption("--need-everything", action="store_true", help="fail, not skip, when a system part is missing")


def pytest_runtest_setup(item):
    needed = [part for mark in item.iter_markers("needs") for part in mark.args]
    missing = [part for part in needed if not system_parts.is_present(part)]
    if missing:
        _skipped_for.update(missing)
        stop = pytest.fail if item.config.getoption("--need-everything") else pytest.skip
        stop("; ".join(f"needs {part}: {system_parts.remedy(part)}" for part in missing))


def pytest_terminal_summary(terminalreporter):
    if sys.platform != "linux":
        terminalreporter.line(
            f"Unless named, only tests/{{{','.join(_ELSEWHERE)}}} run here. The rest are Linux's own."
        )
    if _skipped_for:
        terminalreporter.section("not run, for want of system parts")
    for part, count in sorted(_skipped_for.items()):
        terminalreporter.line(f"{count} tests need {part}: {system_parts.remedy(part)}")


@pytest.fixture(scope="session", autouse=True)
def _share_of_the_processors():
    with cpu_share.own_share():
        yield


@pytest.fixture
def pool(tmp_path):
    from rigs.pool import Pool

    with Pool(tmp_path) as pool:
        pool.manager.start()
        yield pool
