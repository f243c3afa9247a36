"""An invite: one string that says where a pool is, how to recognise it, and that its bearer may join."""

import base64
import hashlib
import ssl

import msgspec

from idlepool.errors import UserError

_PREFIX = "idlepool1-"


class Invite(msgspec.Struct, frozen=True, array_like=True):
    addresses: tuple[str, ...]
    """`host:port`, best first."""
    fingerprint: bytes
    secret: str

    def __str__(self) -> str:
        # Base 32 survives chat programs, double clicks and changes of case.
        return _PREFIX + base64.b32encode(msgspec.msgpack.encode(self)).decode().rstrip("=").lower()

    @classmethod
    def parse(cls, text: str) -> "Invite":
        joined = "".join(text.split()).strip("\"'`<>.").lower()
        if not joined.startswith(_PREFIX):
            raise UserError(f"that is not an invite: one starts with {_PREFIX}", fix="Ask the pool's administrator.")
        body = joined.removeprefix(_PREFIX)
        try:
            return msgspec.msgpack.decode(base64.b32decode(body + "=" * (-len(body) % 8), casefold=True), type=cls)
        except (ValueError, msgspec.DecodeError):
            raise UserError("this invite is cut short or damaged", fix="Copy all of it again.") from None


def fingerprint_of(certificate_pem: str) -> bytes:
    return hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate_pem)).digest()


def looks_like_invite(text: str) -> bool:
    return _PREFIX in text.lower()
