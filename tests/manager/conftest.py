import pytest

from rigs.manager_bench import ManagerBench


@pytest.fixture
def bench():
    bench = ManagerBench()
    yield bench
    bench.database.close()
