"""Signing of the registry's bearer tokens (JWT), and the certificate with which the registry verifies them."""

import base64
import functools
import secrets
import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

import jwt
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding
from django.conf import settings

from blindrun.core.home import read_or_create_file

ISSUER = "blindrun"
SERVICE = "blindrun-registry"
TOKEN_LIFETIME_S = 300


def sign_user_token(user_id: int, grants: Mapping[str, Sequence[str]]) -> str:
    """Return a token with which the registry itself allows only pulls. The gateway, which meters, reads `grants`."""
    pull_grants = {name: [action for action in actions if action == "pull"] for name, actions in grants.items()}
    return sign_token(f"user-{user_id}", pull_grants, user=user_id, grants=grants)


def read_push_grants(token: str) -> tuple[int, dict[str, list[str]]]:
    """Return the user id and the grants of a token from `sign_user_token`, or (0, {}) if `token` is not valid."""
    public_key = _load_signing_key(settings.HOME)[1].public_key()
    assert isinstance(public_key, ec.EllipticCurvePublicKey)
    try:
        claims = jwt.decode(token, jwt.Key.load(public_key, "ES256"), algorithms=["ES256"], audience=SERVICE)
    except jwt.InvalidTokenError:
        return 0, {}
    return claims.get("user", 0), claims.get("grants", {})


def sign_token(subject: str, grants: Mapping[str, Sequence[str]], /, **extra_claims: object) -> str:
    """Return a token for `subject`. `grants` maps each repository to its allowed actions."""
    key, certificate = _load_signing_key(settings.HOME)
    now = int(time.time())
    claims = {"iss": ISSUER, "aud": SERVICE, "sub": subject, "jti": secrets.token_hex(16)}
    times = {"iat": now, "nbf": now, "exp": now + TOKEN_LIFETIME_S}
    access = [{"type": "repository", "name": name, "actions": actions} for name, actions in grants.items()]
    # Distribution 2 and 3 derive a key's id in different ways, but both follow a certificate in the header.
    chain = [base64.b64encode(certificate.public_bytes(Encoding.DER)).decode()]
    return jwt.encode(
        {**claims, **times, "access": access, **extra_claims}, key, algorithm="ES256", headers={"x5c": chain}
    )


def get_certificate_pem() -> str:
    return _load_signing_key(settings.HOME)[1].public_bytes(Encoding.PEM).decode()


@functools.cache
def _load_signing_key(home: Path) -> tuple[jwt.Key, x509.Certificate]:
    pem = read_or_create_file(home / "secrets" / "registry-key.pem", _generate_key_pem)
    key = serialization.load_pem_private_key(pem, None)
    assert isinstance(key, ec.EllipticCurvePrivateKey)
    return jwt.Key.load(key, "ES256"), x509.load_pem_x509_certificate(pem)


def _generate_key_pem() -> bytes:
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Blindrun registry tokens")])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(datetime(2020, 1, 1, tzinfo=UTC))
        .not_valid_after(datetime(9999, 12, 31, tzinfo=UTC))
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .sign(key, hashes.SHA256())
    )
    private_pem = key.private_bytes(Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return private_pem + certificate.public_bytes(Encoding.PEM)
