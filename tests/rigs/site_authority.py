"""A site's certificate authority, such as browsers trust."""

import ssl
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM


def key_text(key, passphrase=None):
    protection = serialization.BestAvailableEncryption(passphrase) if passphrase else serialization.NoEncryption()
    return key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, protection)


class SiteAuthority:
    def __init__(self):
        self._key = ec.generate_private_key(ec.SECP256R1())
        is_authority = x509.BasicConstraints(ca=True, path_length=None)
        self.certificate = self._signed("site", self._key, is_authority, -1, 400)

    def issue(self, *names, first_day=-1, last_day=90):
        """The certificate and its key."""
        key = ec.generate_private_key(ec.SECP256R1())
        named = x509.SubjectAlternativeName(map(x509.DNSName, names))
        return self._signed("server", key, named, first_day, last_day), key

    def install(self, folder, *names, **days):
        certificate, key = self.issue(*names, **days)
        folder.mkdir(exist_ok=True)
        (folder / "certificate.pem").write_bytes(certificate.public_bytes(PEM) + self.certificate.public_bytes(PEM))
        (folder / "key.pem").write_bytes(key_text(key))
        return certificate

    def trusted(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(cadata=self.certificate.public_bytes(PEM).decode())
        return context

    def _signed(self, subject, key, extension, first_day, last_day):
        now = datetime.now(UTC)
        return (
            x509.CertificateBuilder(
                issuer_name=x509.Name.from_rfc4514_string("CN=site"),
                subject_name=x509.Name.from_rfc4514_string(f"CN={subject}"),
                public_key=key.public_key(),
                serial_number=x509.random_serial_number(),
                not_valid_before=now + timedelta(days=first_day),
                not_valid_after=now + timedelta(days=last_day),
            )
            .add_extension(extension, critical=False)
            .sign(self._key, hashes.SHA256())
        )
