import os

import pytest

from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.manager.authority import Authority
from idlepool.protocol.api import Role
from idlepool.protocol.credentials import Credentials, load_credentials, save_credentials


@pytest.fixture
def home(tmp_path):
    return Home.at(tmp_path / "home")


@pytest.fixture
def credentials(tmp_path):
    return Credentials.blank(("127.0.0.1:1",), Authority(tmp_path).certificate_pem).with_token(Role.USER, "secret")


def test_credentials_are_private_whatever_the_umask_or_the_file_that_they_replace(home, credentials):
    before = os.umask(0)
    try:
        save_credentials(home, credentials)
        assert home.credentials_file.stat().st_mode & 0o777 == 0o600
        home.credentials_file.chmod(0o644)
        save_credentials(home, credentials)
    finally:
        os.umask(before)
    assert home.state.stat().st_mode & 0o777 == 0o700
    assert home.credentials_file.stat().st_mode & 0o777 == 0o600
    assert load_credentials(home) == credentials


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"}", b""), (b"secret", b"s\xe9cret"), (b"BEGIN", b"BEGUN"), (b"MII", b"AAA")],
    ids=["cut short", "not UTF-8", "no certificate", "broken certificate"],
)
def test_damaged_credentials_are_named(home, credentials, old, new):
    save_credentials(home, credentials)
    home.credentials_file.write_bytes(home.credentials_file.read_bytes().replace(old, new))
    with pytest.raises(UserError, match=r"credentials\.json: the credentials are damaged"):
        load_credentials(home)


def test_a_newer_releases_credentials_are_not_taken_for_damage(home):
    home.state.mkdir()
    home.credentials_file.write_text('{"format": 2, "pools": []}')
    with pytest.raises(UserError, match="Upgrade idlepool"):
        load_credentials(home)
