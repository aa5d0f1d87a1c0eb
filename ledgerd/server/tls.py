"""A shared daemon's certificate: the operator's, or a generated one that clients pin."""

import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from ledgerd.config import Server, load_config
from ledgerd.errors import BadInput
from ledgerd.files import replacing
from ledgerd.home import Home

GENERATED_YEARS = 30  # It is trusted by its pin, so an expiry would only lock everyone out.


def server_context(home: Home, server: Server) -> tuple[ssl.SSLContext, str]:
    """With the certificate's SHA-256."""
    file = Path(server.certificate_file or home.certificate)
    if not server.certificate_file and not file.exists():
        _generate(file)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(file, server.key_file, password="")
        certificate = x509.load_pem_x509_certificate(file.read_bytes())
    except (OSError, ValueError) as error:
        message = f"cannot use this certificate ({error}). It and its key must be PEM files, with no passphrase."
        raise BadInput(message, file=str(file)) from None
    return context, certificate.fingerprint(hashes.SHA256()).hex()


def check_settings(home: Home) -> None:
    """Before a restart, since a slip in ledgerd.toml or the certificate must not take the daemon down."""
    if (server := load_config(home).server).certificate_file:
        server_context(home, server)


def _generate(file: Path) -> None:
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)  # Browsers take no Ed25519 certificate.
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "ledgerd")])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=365))
        .not_valid_after(now + timedelta(days=365 * GENERATED_YEARS))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("ledgerd")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    with replacing(file) as draft:
        draft.write_bytes(
            certificate.public_bytes(pem)
            + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )
