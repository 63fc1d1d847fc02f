"""Who a DFS request is from: by Shared Key, a container's SAS or a bearer token."""

import base64
import hmac
import time
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from .gen2_errors import error
from .oauth import STORAGE_SCOPE, Authority
from .web import Request

SUPERUSER = "$superuser"
SKEW_SECONDS = 15 * 60
SIGNED_HEADERS = (
    *("content-encoding", "content-language", "content-length", "content-md5", "content-type"),
    *("date", "if-modified-since", "if-match", "if-none-match", "if-unmodified-since", "range"),
)
# What a service SAS signs after its resource, since version 2020-12-06.
SAS_TAIL = ("si", "sip", "spr", "sv", "sr", "snapshot", "ses")
SAS_OVERRIDES = ("rscc", "rscd", "rsce", "rscl", "rsct")


class Gatekeeper:
    def __init__(self, account: str, key: str, authority: Authority) -> None:
        self._account = account
        self._key = base64.b64decode(key)
        self._authority = authority

    def identify(self, request: Request, filesystem: str, permissions: str) -> str:
        """The owner of what the request creates. A SAS must have one of `permissions`."""
        authorization = request.headers.get("authorization")
        if authorization is None:
            if "sig" not in request.query:
                raise error("NoAuthenticationInformation")
            self.check_sas(request.query, filesystem, permissions)
            return SUPERUSER
        if "x-ms-version" not in request.headers:
            raise error("MissingRequiredHeader", "x-ms-version")
        if authorization.startswith("SharedKey "):
            self._check_shared_key(request)
            return SUPERUSER
        if not self._authority.accepts(authorization, STORAGE_SCOPE):
            raise error("InvalidAuthenticationInfo", headers={"WWW-Authenticate": "Bearer"})
        return self._authority.object_id

    def check_sas(self, sas: Mapping[str, str], filesystem: str, permissions: str) -> None:
        lines = [
            *(sas.get(name, "") for name in ("sp", "st", "se")),
            f"/blob/{self._account}/{filesystem}",
            *(sas.get(name, "") for name in SAS_TAIL + SAS_OVERRIDES),
        ]
        if sas.get("sig") != self._sign(lines):
            raise error("AuthenticationFailed", "Signature did not match.")
        if not _moment(sas.get("st", "1970-01-01")) <= time.time() < _moment(sas["se"]):
            raise error("AuthenticationFailed", "Signature not valid in the specified time frame.")
        if not set(permissions) & set(sas["sp"]):
            raise error("AuthorizationPermissionMismatch")

    def _check_shared_key(self, request: Request) -> None:
        headers = dict(request.headers)
        try:
            sent = parsedate_to_datetime(headers.get("x-ms-date") or headers.get("date", ""))
        except ValueError:
            raise error("AuthenticationFailed", "The date header is missing or wrong.") from None
        if abs(sent.timestamp() - time.time()) > SKEW_SECONDS:
            raise error("AuthenticationFailed", "Request date header too old.")
        if "x-ms-date" in headers:
            headers.pop("date", None)
        if headers.get("content-length") == "0":
            del headers["content-length"]
        extensions = sorted((name for name in headers if name.startswith("x-ms-")), key=_collation)
        lines = [
            request.method,
            *(headers.get(name, "") for name in SIGNED_HEADERS),
            *(f"{name}:{headers[name]}" for name in extensions),
            f"/{self._account}{request.raw_path}",
            *(f"{name}:{value}" for name, value in sorted(request.query.items())),
        ]
        if headers["authorization"] != f"SharedKey {self._account}:{self._sign(lines)}":
            raise error("AuthenticationFailed", "The MAC signature is not the computed one.")

    def _sign(self, lines: Iterable[str]) -> str:
        digest = hmac.digest(self._key, "\n".join(lines).encode(), "sha256")
        return base64.b64encode(digest).decode()


def _collation(name: str) -> str:
    """Azure sorts headers as words: hyphens do not count, and `_` comes before the digits."""
    return name.replace("-", "").replace("_", "!")


def _moment(text: str) -> float:
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()
