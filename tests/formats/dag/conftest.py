from pathlib import Path

import pytest

from idlepool.errors import UserError
from idlepool.formats.dag import read_dag


@pytest.fixture
def read(tmp_path):
    """Reads `text` as x.dag, beside any other files given by name."""

    def read(text, files=None):
        for name, content in {"x.dag": text, **(files or {})}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_dag(Path("x.dag"), folder=tmp_path)

    return read


@pytest.fixture
def refusal(read):
    def refusal(text, files=None):
        with pytest.raises(UserError) as raised:
            read(text, files)
        return str(raised.value)

    return refusal
