"""The pool's certificate authority, and the manager's own certificate."""

import ssl
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from idlepool.durable import write_file
from idlepool.errors import UserError
from idlepool.protocol.tls import MANAGER_NAME

_PEM = serialization.Encoding.PEM
_ALWAYS = (datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC))
"""The authority is what members have pinned, so it has no end (RFC 5280, 4.1.2.5), whatever the clock said at first."""
_LIFETIME = timedelta(days=2 * 365)
_RENEWED_AFTER = timedelta(days=30)
_CLOCK_ERROR = timedelta(days=90)
_AUTHORITY_NAME = "idlepool pool authority"


class Authority:
    """Created on first use. The key and its certificate share one file, so neither can exist alone."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        path = folder / "authority.pem"
        if not path.exists():
            new_key = ec.generate_private_key(ec.SECP256R1())
            write_file(path, _pem(new_key, _authority_certificate(new_key)))
        try:
            key = serialization.load_pem_private_key(path.read_bytes(), None)
            self._certificate = x509.load_pem_x509_certificate(path.read_bytes())
        except ValueError:
            raise UserError("the pool's authority is damaged", file=path, fix="Restore it from a backup.") from None
        assert isinstance(key, ec.EllipticCurvePrivateKey)
        self._key = key
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._context.minimum_version = ssl.TLSVersion.TLSv1_3
        self._issued = _ALWAYS[0]

    @property
    def certificate_der(self) -> bytes:
        return self._certificate.public_bytes(serialization.Encoding.DER)

    @property
    def certificate_pem(self) -> str:
        return ssl.DER_cert_to_PEM_cert(self.certificate_der)

    def server_context(self) -> ssl.SSLContext:
        """With a new key and certificate each time: clients trust the authority, so nobody notices."""
        self._issue(datetime.fromtimestamp(time.time(), UTC))
        return self._context

    def renew_if_due(self, now: float) -> bool:
        """Also when the clock has been set back. Connections that are open go on as they are."""
        moment = datetime.fromtimestamp(now, UTC)
        if is_due := abs(moment - self._issued) > _RENEWED_AFTER:
            self._issue(moment)
        return is_due

    def _issue(self, now: datetime) -> None:
        key = ec.generate_private_key(ec.SECP256R1())
        certificate = (
            _unsigned(MANAGER_NAME, key, now - _CLOCK_ERROR, now + _LIFETIME)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(x509.SubjectAlternativeName([x509.DNSName(MANAGER_NAME)]), critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), critical=False)
            .sign(self._key, hashes.SHA256())
        )
        path = self._folder / "server.pem"
        write_file(path, _pem(key, certificate))
        self._context.load_cert_chain(path)
        self._issued = now


def _authority_certificate(key: ec.EllipticCurvePrivateKey) -> x509.Certificate:
    signs_certificates = x509.KeyUsage(
        key_cert_sign=True,
        crl_sign=True,
        digital_signature=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        _unsigned(_AUTHORITY_NAME, key, *_ALWAYS)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(signs_certificates, critical=True)
        .sign(key, hashes.SHA256())
    )


def _unsigned(subject: str, key: ec.EllipticCurvePrivateKey, start: datetime, end: datetime) -> x509.CertificateBuilder:
    return x509.CertificateBuilder(
        issuer_name=x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, _AUTHORITY_NAME)]),
        subject_name=x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, subject)]),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=start,
        not_valid_after=end,
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _pem(key: ec.EllipticCurvePrivateKey, certificate: x509.Certificate) -> bytes:
    private = key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return private + certificate.public_bytes(_PEM)
