"""An invite: one string that says where a pool is, how to recognise it, and that its bearer may join."""

import base64
import hashlib
import re
import ssl
import zlib
from contextlib import suppress

import msgspec

from idlepool.errors import UserError

_PREFIX = "idlepool1-"
_CHECK_BYTES = 4


class Invite(msgspec.Struct, frozen=True, array_like=True):
    addresses: tuple[str, ...]
    """`host:port`, best first."""
    fingerprint: bytes
    secret: str

    def __str__(self) -> str:
        # Base 32 survives chat programs, double clicks and changes of case.
        return _PREFIX + base64.b32encode(_with_check(msgspec.msgpack.encode(self))).decode().rstrip("=").lower()

    @classmethod
    def parse(cls, text: str) -> "Invite":
        """Only letters and digits count, since mail and chat add quotation marks, line breaks and unseen spaces."""
        _, prefix, body = re.sub(r"[\W_]", "", text.lower()).partition(_PREFIX.rstrip("-"))
        if not prefix:
            raise UserError(f"that is not an invite: one starts with {_PREFIX}", fix="Ask the pool's administrator.")
        with suppress(ValueError, msgspec.DecodeError):
            packed = base64.b32decode(body + "=" * (-len(body) % 8), casefold=True)
            if packed == _with_check(content := packed[:-_CHECK_BYTES]):
                return msgspec.msgpack.decode(content, type=cls)
        raise UserError("this invite is cut short or damaged", fix="Copy all of it again, and nothing after it.")


def _with_check(content: bytes) -> bytes:
    return content + zlib.crc32(content).to_bytes(_CHECK_BYTES)


def fingerprint_of(certificate_pem: str) -> bytes:
    return hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate_pem)).digest()


def looks_like_invite(text: str) -> bool:
    return _PREFIX in text.lower()
