"""What a home knows about its pool: where it is, its certificate authority, and one token per role."""

import hashlib
import secrets
import ssl

import msgspec

from idlepool.durable import private_folder, write_file
from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.protocol.api import Role
from idlepool.protocol.tls import client_context

_FORMAT = 1


class _OfAnyRelease(msgspec.Struct):
    format: int = _FORMAT


class Credentials(msgspec.Struct, frozen=True):
    addresses: tuple[str, ...]
    authority: str
    home_key: str
    """Proves that several enrolments, and so their jobs, belong to one home."""
    tokens: dict[Role, str]
    format: int = _FORMAT
    proxy: str = ""
    """The one by which this home joined, for a service or a shadow that starts without the joiner's variables."""

    @classmethod
    def blank(cls, addresses: tuple[str, ...], authority: str) -> "Credentials":
        return cls(addresses, authority, secrets.token_urlsafe(24), {})

    def with_token(self, role: Role, token: str) -> "Credentials":
        return msgspec.structs.replace(self, tokens={**self.tokens, role: token})

    def token(self, *roles: Role) -> str:
        """The token of the first of `roles` that this home has."""
        for role in roles:
            if role in self.tokens:
                return self.tokens[role]
        if roles[0] is Role.ADMIN:
            raise UserError("only the pool's administrator can do that", fix="Run it where the manager was set up.")
        kind, flag = ("a workstation", "--machine") if roles[0] is Role.MACHINE else ("a submitter", "--user NAME")
        raise UserError(
            f"this home has not joined the pool as {kind}",
            fix=f"Have the administrator run `idlepool invite {flag}`, then run `idlepool join INVITE` here.",
        )


def home_id(home_key: str) -> str:
    return hashlib.sha256(home_key.encode()).hexdigest()[:32]


def find_credentials(home: Home) -> Credentials | None:
    try:
        content = home.credentials_file.read_bytes()
        if msgspec.json.decode(content, type=_OfAnyRelease).format > _FORMAT:
            raise UserError("a newer idlepool wrote this file", file=home.credentials_file, fix="Upgrade idlepool.")
        credentials = msgspec.json.decode(content, type=Credentials)
        client_context(credentials.authority)
    except FileNotFoundError:
        return None
    except (msgspec.DecodeError, ValueError, ssl.SSLError) as damage:
        fix = "Run `idlepool recover`." if home.manager_folder.exists() else "Delete the file and join again."
        raise UserError(f"the credentials are damaged ({damage})", file=home.credentials_file, fix=fix) from None
    return credentials


def load_credentials(home: Home) -> Credentials:
    credentials = find_credentials(home)
    if credentials is None and (home.manager_folder / "queue.sqlite").exists():
        raise UserError("this home has a pool, but no credentials", fix="Start its manager, or run `idlepool recover`.")
    if credentials is None:
        raise UserError(
            "this home has not joined a pool",
            fix="Run `idlepool join INVITE`, or start a pool of your own with `idlepool up`.",
        )
    return credentials


def save_credentials(home: Home, credentials: Credentials) -> None:
    private_folder(home.state)
    write_file(home.credentials_file, msgspec.json.format(msgspec.json.encode(credentials)) + b"\n")
