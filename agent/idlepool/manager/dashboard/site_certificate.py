"""A site's own certificate, which is shown to browsers. Members ask for the pool's by name, and go on getting it."""

import logging
import ssl
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from idlepool.errors import UserError
from idlepool.manager.addresses import Endpoint
from idlepool.protocol.tls import MANAGER_NAME

log = logging.getLogger(__name__)

_LARGEST_BYTES = 1 << 20
_WARNING_SECONDS = 7 * 86400
_TO_PEM = "`openssl x509 -inform der` or `openssl pkcs12 -nodes` converts it."


class _Usable(NamedTuple):
    context: ssl.SSLContext
    names: list[str]
    ends: float


class SiteCertificate:
    def __init__(self, folder: Path) -> None:
        self._certificate_file, self._key_file = folder / "certificate.pem", folder / "key.pem"
        self._in_use: _Usable | None = None
        self._read: tuple[bytes, bytes] | None = None
        """What the one in use was made from."""
        self.problem = ""

    def offered_beside(self, pools: ssl.SSLContext) -> ssl.SSLContext:
        def choose(connection: ssl.SSLSocket | ssl.SSLObject, name: str | None, _: object) -> None:
            if self._in_use and name and name != MANAGER_NAME and _covers(self._in_use.names, name):
                connection.context = self._in_use.context

        pools.sni_callback = choose
        return pools

    def address(self, known_as: Sequence[str], port: int) -> str:
        """Empty if there is none by which a browser would accept it."""
        names = self._in_use.names if self._in_use else []
        own = (str(Endpoint(name, port)) for name in names if "*" not in name)
        return next((each for each in known_as if _covers(names, Endpoint.parse(each).host)), next(own, ""))

    def review(self, now: float) -> None:
        """A renewal that is broken or half written leaves the last good certificate in use, until that expires."""
        if self._in_use and self._in_use.ends <= now:
            self._in_use = self._read = None
        try:
            self._take_up_changes(now)
            is_ending = self._in_use and self._in_use.ends - now < _WARNING_SECONDS
            problem = f"The site's certificate expires on {self._last_day()}. Renew it." if is_ending else ""
        except UserError as fault:
            sequel = (
                f"The last good one serves until {self._last_day()}." if self._in_use else "Browsers use the relay."
            )
            problem = f"The site's certificate cannot be used. {sequel} {' '.join(str(fault).splitlines())}"
        if problem and problem != self.problem:
            log.warning("%s", problem)
        self.problem = problem

    def _last_day(self) -> str:
        return _day(self._in_use.ends) if self._in_use else ""

    def _take_up_changes(self, now: float) -> None:
        if not (_is_there(self._certificate_file) or _is_there(self._key_file)):
            self._in_use = self._read = None
            return
        key_file = self._key_file if _is_there(self._key_file) else self._certificate_file
        if (read := (_content(self._certificate_file), _content(key_file))) == self._read:
            return
        certificate, names = _certificate_in(read[0], self._certificate_file, now)
        _check_key(read[1], key_file, certificate)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            # With no password given, OpenSSL would ask the terminal for one.
            context.load_cert_chain(self._certificate_file, key_file, password="")
        except OSError as failure:
            reason = str(getattr(failure, "reason", None) or failure).lower().replace("_", " ")
            raise UserError(f"it is refused for TLS: {reason}", file=self._certificate_file) from None
        self._in_use, self._read = _Usable(context, names, certificate.not_valid_after_utc.timestamp()), read
        log.info("Browsers get the site's certificate for %s, good until %s.", ", ".join(names), self._last_day())


def _is_there(path: Path) -> bool:
    """Also a link that leads nowhere, and what cannot be looked at, so that reading it says why."""
    try:
        path.lstat()
    except OSError as failure:
        return not isinstance(failure, FileNotFoundError | NotADirectoryError)
    return True


def _content(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_LARGEST_BYTES)
    except OSError as failure:
        raise UserError(f"the manager cannot read it: {str(failure.strerror).lower()}", file=path) from None


def _certificate_in(content: bytes, path: Path, now: float) -> tuple[x509.Certificate, list[str]]:
    try:
        certificate = x509.load_pem_x509_certificates(content)[0]
        found = (each.value for each in certificate.extensions if isinstance(each.value, x509.SubjectAlternativeName))
        names = [name.lower() for each in found for name in each.get_values_for_type(x509.DNSName)]
    except (ValueError, x509.InvalidVersion, x509.DuplicateExtension, x509.UnsupportedGeneralNameType):
        raise UserError("it holds no certificate in PEM form", file=path, fix=_TO_PEM) from None
    if not names:
        fix = "Put the manager's own certificate first, with its DNS name as a subject alternative name."
        raise UserError("its first certificate names no host", file=path, fix=fix)
    if (ends := certificate.not_valid_after_utc.timestamp()) <= now:
        raise UserError(f"it expired on {_day(ends)}", file=path, fix="Renew it.")
    if (begins := certificate.not_valid_before_utc.timestamp()) > now:
        raise UserError(f"it is not valid until {_day(begins)}", file=path, fix="Wait, or check the clock.")
    return certificate, names


def _check_key(content: bytes, path: Path, certificate: x509.Certificate) -> None:
    try:
        fits = load_pem_private_key(content, None).public_key() == certificate.public_key()
    except TypeError:
        raise UserError("the key has a passphrase", file=path, fix="`openssl pkey` writes a copy with none.") from None
    except (ValueError, UnsupportedAlgorithm):
        raise UserError("it holds no private key in PEM form", file=path, fix="Put the key in key.pem.") from None
    if not fits:
        raise UserError("this is not the key of the first certificate", file=path, fix="Replace both together.")


def _covers(names: list[str], host: str) -> bool:
    host = host.lower()
    return host in names or f"*.{host.partition('.')[2]}" in names


def _day(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M} UTC"
