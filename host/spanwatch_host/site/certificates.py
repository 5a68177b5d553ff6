"""The site's certificate authority, and the certificate that the broker and the hub's HTTPS share."""

import ipaddress
import re
import ssl
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from spanwatch_host.site.folder import Site, write_secret
from spanwatch_shared.atomic import write_atomically
from spanwatch_shared.errors import InputError

CA_DAYS = 50 * 365
SERVER_DAYS = 5 * 365
VALID_FROM = datetime(1970, 1, 1, tzinfo=UTC)
"""A Pi has no clock battery, and must be able to connect after it boots in the past."""

_PEM = serialization.Encoding.PEM
_HOST_NAME = re.compile(r"(?!-)[a-z0-9-]{1,63}(\.[a-z0-9-]{1,63})*", re.IGNORECASE | re.ASCII)


def alternative_name(address: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(address))
    except ValueError:
        if not _HOST_NAME.fullmatch(address):
            raise InputError(
                f"{address!r} is not a host name or IP address. Leave out any scheme and port."
            ) from None
        return x509.DNSName(address)


def make_authority(site: Site, site_name: str) -> None:
    key = ec.generate_private_key(ec.SECP256R1())
    name = _name(f"Spanwatch CA {site_name}")
    usage = x509.KeyUsage(
        False, False, False, False, False, True, True, False, False
    )  # Certificates and CRLs only.
    certificate = (
        _draft(name, name, key, CA_DAYS)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(usage, critical=True)
        .sign(key, hashes.SHA256())
    )
    write_secret(site.ca_key, _pem(key))
    write_atomically(site.ca, certificate.public_bytes(_PEM))


def issue_certificate(site: Site, addresses: Sequence[str]) -> None:
    """A renewal keeps the key, so that the pair on disk matches at every moment."""
    names = [
        alternative_name(address)
        for address in dict.fromkeys([*addresses, "localhost", "127.0.0.1", "::1"])
    ]
    if not site.certificate_key.exists():
        write_secret(site.certificate_key, _pem(ec.generate_private_key(ec.SECP256R1())))
    key = _load(site.certificate_key.read_bytes())
    ca_key = _load(site.ca_key.read_bytes())
    authority = x509.load_pem_x509_certificate(site.ca.read_bytes())
    certificate = (
        _draft(_name("Spanwatch hub"), authority.subject, key, SERVER_DAYS)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()), critical=False
        )
        .sign(ca_key, hashes.SHA256())
    )
    write_atomically(site.certificate, certificate.public_bytes(_PEM))


def expiry(site: Site) -> datetime:
    return x509.load_pem_x509_certificate(site.certificate.read_bytes()).not_valid_after_utc


def served_expiry(host: str, port: int) -> datetime:
    """Of the certificate that a server shows now, trusted or not. Raises `OSError` if it cannot be reached."""
    shown = ssl.get_server_certificate((host, port), timeout=10)
    return x509.load_pem_x509_certificate(shown.encode()).not_valid_after_utc


def _draft(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, days: int
) -> x509.CertificateBuilder:
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(VALID_FROM)
        .not_valid_after(datetime.now(UTC) + timedelta(days=days))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name[:64])])


def _pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())


def _load(pem: bytes) -> ec.EllipticCurvePrivateKey:
    key = serialization.load_pem_private_key(pem, None)
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise InputError(
            "The site's keys are not the ones that `site init` made, so it cannot issue a certificate."
        )
    return key
