import pytest

from rigs.submit_folder import SubmitFolder


@pytest.fixture
def folder(tmp_path):
    return SubmitFolder(tmp_path)
