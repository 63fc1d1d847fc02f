"""The tokens that a client signs for itself with a service account's key."""

import base64
import json
import time
from collections.abc import Mapping

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa


class Verifier:
    def __init__(self, account: Mapping[str, str]) -> None:
        key = serialization.load_pem_private_key(account["private_key"].encode(), None)
        assert isinstance(key, rsa.RSAPrivateKey)
        self._key = key.public_key()
        self._account = account

    def accepts(self, authorization: str) -> bool:
        try:
            scheme, token = authorization.split(" ")
            head, body, signature = token.split(".")
            signed = f"{head}.{body}".encode()
            self._key.verify(_decode(signature), signed, padding.PKCS1v15(), hashes.SHA256())
            header, claims = json.loads(_decode(head)), json.loads(_decode(body))
            return bool(
                scheme == "Bearer"
                and header["alg"] == "RS256"
                and header["kid"] == self._account["private_key_id"]
                and claims["iss"] == claims["sub"] == self._account["client_email"]
                and claims["exp"] > time.time()
            )
        except (InvalidSignature, KeyError, TypeError, ValueError):
            return False


def _decode(part: str) -> bytes:
    return base64.urlsafe_b64decode(part + "=" * (-len(part) % 4))
