import pytest

from rigs.browser import chromium


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session: Playwright keeps an event loop running in this thread, which would bar any other."""
    with chromium() as browser:
        yield browser
