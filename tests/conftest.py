import signal
import sys
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import pytest

from rigs import cpu_share, system_parts

if find_spec("hypothesis"):  # The sandbox's tests also run with the system's Python, which has none.
    from rigs.seeded_examples import seed_examples

    seed_examples()

# A run that a script put in the background ignores Ctrl-C, and so would the commands that tests interrupt.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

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
