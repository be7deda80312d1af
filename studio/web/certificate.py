"""The self-signed certificate of a shared studio that was given none."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from storage.model import StudioError

_LIFETIME = timedelta(days=800)  # Apple's systems refuse more than 825
_RENEWED_BEFORE = timedelta(days=30)
_CLOCK_SKEW = timedelta(days=1)


def own_certificate(database: Path, hosts: Collection[str]) -> tuple[Path, Path]:
    """The certificate's file and its key's, beside the database. They are kept, so a browser is told only once."""
    certificate, key = (database.with_name(database.name + suffix) for suffix in (".crt", ".key"))
    names = [_name(host) for host in sorted(hosts)]
    try:
        if not (key.exists() and _still_fits(certificate, names)):
            _create(certificate, key, names)
    except OSError as error:
        raise StudioError(f"{error.filename} cannot be written ({error.strerror}). Give --cert and --key.") from None
    return certificate, key


def fingerprint(certificate: Path) -> str:
    """SHA-256, as a browser shows it."""
    return x509.load_pem_x509_certificate(certificate.read_bytes()).fingerprint(hashes.SHA256()).hex(":").upper()


def _name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host.encode("idna").decode())


def _still_fits(path: Path, names: list[x509.GeneralName]) -> bool:
    try:
        certificate = x509.load_pem_x509_certificate(path.read_bytes())
        covered = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (FileNotFoundError, ValueError, x509.ExtensionNotFound):
        return False
    return set(names) <= set(covered) and datetime.now(UTC) + _RENEWED_BEFORE < certificate.not_valid_after_utc


def _create(certificate_path: Path, key_path: Path, names: list[x509.GeneralName]) -> None:
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Replay Studio")])
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(now + _LIFETIME)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        # No authority: whoever trusts it trusts it for these names alone.
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    # The certificate goes first and comes last, so an interruption never leaves it beside another key.
    certificate_path.unlink(missing_ok=True)
    key_path.unlink(missing_ok=True)
    key_path.touch(mode=0o600, exist_ok=False)
    pem = serialization.Encoding.PEM
    key_path.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    certificate_path.write_bytes(certificate.public_bytes(pem))
