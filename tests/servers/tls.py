"""A certificate authority, a certificate for localhost, as PEM files or in Java's stores."""

import secrets
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import pkcs12
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from . import process
from .process import LOOPBACK


@dataclass(frozen=True)
class Stores:
    ca_file: Path
    keystore: Path
    jks: Path
    pkcs12: Path
    password: str


@dataclass(frozen=True)
class PemFiles:
    ca_file: Path
    certificate: Path
    key: Path


def create(folder: Path) -> Stores:
    home = folder / "tls"
    home.mkdir()
    stores = Stores(
        ca_file=home / "ca.pem",
        keystore=home / "server.p12",
        jks=home / "trust.jks",
        pkcs12=home / "trust.p12",
        password=secrets.token_hex(12),
    )
    ca, certificate, key = _issue()
    stores.ca_file.write_bytes(ca.public_bytes(serialization.Encoding.PEM))
    encryption = serialization.BestAvailableEncryption(stores.password.encode())
    stores.keystore.write_bytes(
        pkcs12.serialize_key_and_certificates(b"localhost", key, certificate, [ca], encryption)
    )

    # By keytool, as users' trust stores are. Its class is run, since only `java` is on PATH.
    for kind, store in (("JKS", stores.jks), ("PKCS12", stores.pkcs12)):
        command = [
            *("java", "-XX:TieredStopAtLevel=1", "sun.security.tools.keytool.Main"),
            *("-importcert", "-noprompt", "-alias", "ca", "-file", str(stores.ca_file)),
            *("-storetype", kind, "-keystore", str(store), "-storepass", stores.password),
        ]
        process.spawn("keytool", folder, command, {}).finish()
    return stores


def create_pem(folder: Path) -> PemFiles:
    home = folder / "tls"
    home.mkdir()
    files = PemFiles(home / "ca.pem", home / "server.pem", home / "server.key")
    ca, certificate, key = _issue()
    files.ca_file.write_bytes(ca.public_bytes(serialization.Encoding.PEM))
    files.certificate.write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
    files.key.write_text(private_pem(key))
    return files


def private_pem(key: PrivateKeyTypes) -> str:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    ).decode()


def _issue() -> tuple[x509.Certificate, x509.Certificate, ec.EllipticCurvePrivateKey]:
    """A new authority's certificate, and the server's certificate and key."""
    ca_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    ca_name, now = _name("Howdah test CA"), datetime.now(UTC)
    issued = (
        x509.CertificateBuilder()
        .issuer_name(ca_name)
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=365))
    )
    ca = (
        issued.subject_name(ca_name)
        .serial_number(1)
        .public_key(ca_key.public_key())
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .sign(ca_key, hashes.SHA256())
    )
    names = [x509.DNSName("localhost"), x509.IPAddress(ip_address(LOOPBACK))]
    certificate = (
        issued.subject_name(_name("localhost"))
        .serial_number(2)
        .public_key(key.public_key())
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(ca_key, hashes.SHA256())
    )
    return ca, certificate, key


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])
