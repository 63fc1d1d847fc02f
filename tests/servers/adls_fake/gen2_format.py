"""How the DFS API spells paths, modes, continuation tokens and the properties of a path."""

import base64
import re
import stat
from email.utils import formatdate

from . import gen2_leases
from .gen2_errors import error
from .tree import Names, Node

# "+/+/" in base64. With the padding, a token has every character that a query must encode.
TOKEN_PREFIX = b"\xfb\xff\xbf"
SECONDS_FROM_1601_TO_1970 = 11_644_473_600


def parse_path(path: str) -> Names:
    """Azure drops the dots at the end of a name, and says nothing."""
    names = tuple(name.rstrip(".") for name in path.split("/") if name)
    if "" in names:
        raise error("InvalidUri")
    return names


def parse_mode(text: str) -> int:
    if re.fullmatch("[01][0-7]{3}", text):
        return int(text, 8)
    if not re.fullmatch(r"([r-][w-][x-]){2}[r-][w-][xtT-]\+?", text):
        raise error("InvalidHeaderValue", "A mode is four octal digits, or symbolic.")
    bits = int("".join("0" if letter in "-T" else "1" for letter in text[:9]), 2)
    return bits | (stat.S_ISVTX if text[8] in "tT" else 0)


def token(names: Names) -> str:
    data = TOKEN_PREFIX + "/".join(names).encode()
    return base64.b64encode(data + b"\0" * ((1 - len(data)) % 3)).decode()


def parse_token(text: str) -> Names:
    try:
        data = base64.b64decode(text, validate=True)
    except ValueError:
        data = b""
    if text and not data.startswith(TOKEN_PREFIX):
        raise error("InvalidQueryParameterValue", "continuation")
    return parse_path(data.removeprefix(TOKEN_PREFIX).rstrip(b"\0").decode())


def version_headers(node: Node) -> dict[str, str]:
    return {"ETag": f'"{node.etag}"', "Last-Modified": _date(node.modified)}


def access_headers(node: Node) -> dict[str, str]:
    return {
        "x-ms-owner": node.owner,
        "x-ms-group": node.group,
        "x-ms-permissions": _symbolic(node.mode),
    }


def acl(node: Node) -> str:
    letters = _symbolic(node.mode & 0o777)
    return f"user::{letters[:3]},group::{letters[3:6]},other::{letters[6:]}"


def kind(node: Node) -> str:
    return "directory" if node.is_directory else "file"


def status_headers(node: Node) -> dict[str, str]:
    return {
        "Accept-Ranges": "bytes",
        "Content-Type": node.content_type,
        "x-ms-resource-type": kind(node),
        "x-ms-creation-time": _date(node.created),
        **version_headers(node),
        **access_headers(node),
        **gen2_leases.headers(node),
    }


def list_entry(names: Names, node: Node) -> dict[str, str]:
    """Everything is a string, the ETag has no quotes, and a file has no `isDirectory`."""
    return {
        "contentLength": str(node.length),
        "creationTime": str(int((node.created + SECONDS_FROM_1601_TO_1970) * 10**7)),
        "etag": node.etag,
        "expiryTime": "0",
        "group": node.group,
        **({"isDirectory": "true"} if node.is_directory else {}),
        "lastModified": _date(node.modified),
        "name": "/".join(names),
        "owner": node.owner,
        "permissions": _symbolic(node.mode),
    }


def _symbolic(mode: int) -> str:
    return stat.filemode(mode)[1:]


def _date(seconds: float) -> str:
    return formatdate(seconds, usegmt=True)
