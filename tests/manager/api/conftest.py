import secrets

import pytest

from rigs.own_manager import own_manager
from rigs.pool import Pool


@pytest.fixture(scope="module")
def shared_pool(tmp_path_factory):
    """One manager for the tests that do it no harm. Each brings its own members."""
    with Pool(tmp_path_factory.mktemp("pool")) as pool:
        pool.manager.start()
        yield pool


@pytest.fixture
def alice(shared_pool):
    with shared_pool.researcher(f"alice-{secrets.token_hex(4)}").client() as client:
        yield client


@pytest.fixture
def bob(shared_pool):
    with shared_pool.researcher(f"bob-{secrets.token_hex(4)}").client() as client:
        yield client


@pytest.fixture
def desk(shared_pool):
    return shared_pool.workstation(f"desk-{secrets.token_hex(4)}", start=False)


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """For the tests of one file that change who may come in."""
    with own_manager(tmp_path_factory.mktemp("own")) as own:
        own.spawn()
        own.wait_until_up()
        yield own
