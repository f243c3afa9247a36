import pytest

from rigs.manager_bench import ManagerBench


@pytest.fixture
def pool():
    pool = ManagerBench()
    yield pool
    pool.database.close()
