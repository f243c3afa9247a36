import pytest

from installer import bundle


@pytest.fixture(scope="session")
def built():
    return bundle.build("linux")
