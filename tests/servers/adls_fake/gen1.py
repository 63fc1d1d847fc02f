"""Gen1's dialect of WebHDFS."""

import re
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from itertools import islice
from urllib.parse import unquote

from .oauth import GEN1_SCOPE, Authority
from .tree import Lease, Names, Node
from .web import Refusal, Request, Response, json_response

PREFIX = "/webhdfs/v1"
DEFAULT_MODE = 0o770
# Azure's is 4,000. With fewer, tests meet paging with few files.
PAGE = 500
# From this version on, a listing says where the next page starts.
TOKEN_VERSION = "2018-09-01"
LEASE_SECONDS = 60  # Assumed.
# Without these parameters the answer is a redirect, as in Hadoop.
DIRECT = {"CREATE": "write", "APPEND": "append", "OPEN": "read"}

EXCEPTIONS = {
    "AccessControlException": (403, "org.apache.hadoop.security"),
    "BadOffsetException": (400, "org.apache.hadoop.fs.adl"),
    "FileAlreadyExistsException": (403, "org.apache.hadoop.fs"),
    "FileNotFoundException": (404, "java.io"),
    "IllegalArgumentException": (400, "java.lang"),
    # Assumed, from Hadoop.
    "ParentNotDirectoryException": (403, "org.apache.hadoop.fs"),
    "PathIsNotEmptyDirectoryException": (403, "org.apache.hadoop.fs"),
    # The name is assumed. Microsoft's client knows it by the status and the code in the message.
    "ConcurrentWriteException": (400, "org.apache.hadoop.fs.adl"),
}


class Gen1:
    def __init__(self, authority: Authority) -> None:
        self._authority = authority
        self._user = authority.object_id
        self._root = Node(True, DEFAULT_MODE, self._user, self._user)
        self._operations: dict[tuple[str, str], Callable[[Request, Names], Response]] = {
            ("PUT", "CREATE"): self._create,
            ("POST", "APPEND"): self._append,
            ("GET", "OPEN"): self._open,
            ("GET", "GETFILESTATUS"): self._status,
            ("GET", "LISTSTATUS"): self._list,
            ("GET", "GETCONTENTSUMMARY"): self._summary,
            ("PUT", "MKDIRS"): self._mkdirs,
            ("PUT", "RENAME"): self._rename,
            ("DELETE", "DELETE"): self._delete,
            ("PUT", "SETPERMISSION"): self._set_permission,
            ("PUT", "SETOWNER"): self._set_owner,
            ("PUT", "SETTIMES"): self._set_times,
        }

    def answer(self, request: Request) -> Response:
        if not self._authority.accepts(request.headers.get("authorization", ""), GEN1_SCOPE):
            failure = {"code": "AuthenticationFailed", "message": "The access token is not valid."}
            return json_response(401, {"error": failure}, {"WWW-Authenticate": "Bearer"})
        if not f"{request.raw_path}/".startswith(f"{PREFIX}/"):
            return Response(404)
        name = request.query.get("op", "").upper()
        operation = self._operations.get((request.method, name))
        if operation is None:
            raise _exception("IllegalArgumentException", f"Invalid value for parameter op: {name}")
        if name in DIRECT and not request.flag(DIRECT[name]):
            url = f"http://{request.headers['host']}{request.raw_path}?{request.raw_query}"
            return Response(307, {"Location": f"{url}&{DIRECT[name]}=true"})
        return operation(request, _parse_path(unquote(request.raw_path.removeprefix(PREFIX))))

    def _existing(self, names: Names) -> Node:
        node = self._root.find(names)
        if node is None:
            raise _exception("FileNotFoundException", f"File/Folder does not exist: {_path(names)}")
        return node

    def _file(self, names: Names) -> Node:
        node = self._existing(names)
        if node.is_directory:
            raise _exception("FileNotFoundException", f"Path is not a file: {_path(names)}")
        return node

    def _parent(self, names: Names) -> Node:
        parent = self._root.make_directories(names[:-1], DEFAULT_MODE, self._user)
        if parent is None:
            raise _exception("ParentNotDirectoryException", f"A file is above {_path(names)}")
        return parent

    def _create(self, request: Request, names: Names) -> Response:
        old = self._root.find(names)
        if old and (old.is_directory or not request.flag("overwrite")):
            raise _exception("FileAlreadyExistsException", f"{_path(names)} already exists")
        if request.query.get("createparent", "").lower() == "false":
            self._existing(names[:-1])
        node = Node(False, _mode(request), self._user, self._user)
        _write(node, request)
        self._parent(names).children[names[-1]] = node
        return Response(201)

    def _append(self, request: Request, names: Names) -> Response:
        node = self._file(names)
        if node.lease and node.lease.active and node.lease.id != request.query.get("leaseid"):
            message = "APPEND failed with error 0x83090a16 (Another writer holds the lease.)."
            raise _exception("ConcurrentWriteException", message)
        if _number(request, "offset", len(node.data)) != len(node.data):
            message = "APPEND failed with error 0x83090015 (Bad request. Invalid offset.)."
            raise _exception("BadOffsetException", message)
        _write(node, request)
        return Response(200)

    def _open(self, request: Request, names: Names) -> Response:
        data = self._file(names).data
        start = _number(request, "offset", 0)
        if start > len(data):
            return Response(416)
        body = bytes(data[start : start + _number(request, "length", len(data))])
        return Response(200, {"Content-Type": "application/octet-stream"}, body)

    def _status(self, _: Request, names: Names) -> Response:
        return json_response(200, {"FileStatus": _file_status("", self._existing(names))})

    def _list(self, request: Request, names: Names) -> Response:
        node = self._existing(names)
        size = min(PAGE, _number(request, "listsize", PAGE) or PAGE)
        rest = node.walk(False, (request.query.get("listafter", ""),))
        found = [(name, child) for (name,), child in islice(rest, size + 1)]
        page = found[:size] if node.is_directory else [("", node)]
        listing: dict[str, object] = {"FileStatus": [_file_status(*entry) for entry in page]}
        if request.query.get("api-version", "") >= TOKEN_VERSION:
            listing = {"continuationToken": page[-1][0] if len(found) > size else "", **listing}
        return json_response(200, {"FileStatuses": listing})

    def _summary(self, _: Request, names: Names) -> Response:
        top = self._existing(names)
        nodes = [top, *(node for _, node in top.walk(recursive=True))]
        directories, length = sum(n.is_directory for n in nodes), sum(n.length for n in nodes)
        summary = {
            "directoryCount": directories,
            "fileCount": len(nodes) - directories,
            "length": length,
            "quota": -1,
            "spaceConsumed": length,
            "spaceQuota": -1,
        }
        return json_response(200, {"ContentSummary": summary})

    def _mkdirs(self, request: Request, names: Names) -> Response:
        mode = _mode(request)
        if self._parent(names).make_directories(names[-1:], mode, self._user) is None:
            raise _exception("FileAlreadyExistsException", f"{_path(names)} is a file")
        return _boolean(True)

    def _rename(self, request: Request, source: Names) -> Response:
        """Unlike Hadoop's, the answer is a boolean with `renameoptions` too."""
        if "destination" not in request.query:
            raise _exception("IllegalArgumentException", "The destination is missing")
        target = _parse_path(request.query["destination"])
        overwrite = request.query.get("renameoptions", "").upper() == "OVERWRITE"
        node, old = self._root.find(source), self._root.find(target)
        if node is None or target[: len(source)] == source:
            return _boolean(node is not None and target == source and not node.is_directory)
        if old and old.is_directory and not overwrite:  # Assumed, from Hadoop.
            target += source[-1:]
            old = self._root.find(target)
        if old and not (overwrite and old.is_directory == node.is_directory and not old.children):
            return _boolean(False)
        parent = self._root.find(target[:-1])
        if parent is None or not parent.is_directory:
            return _boolean(False)
        parent.children[target[-1]] = self._root.detach(source)
        return _boolean(True)

    def _delete(self, request: Request, names: Names) -> Response:
        if not names:
            raise _exception("AccessControlException", "The root cannot be deleted")
        node = self._root.find(names)
        if node is None:
            return _boolean(False)
        if node.children and not request.flag("recursive"):
            raise _exception("PathIsNotEmptyDirectoryException", f"{_path(names)} is not empty")
        self._root.detach(names)
        return _boolean(True)

    def _set_permission(self, request: Request, names: Names) -> Response:
        self._existing(names).mode = _mode(request)
        return Response(200)

    def _set_owner(self, request: Request, names: Names) -> Response:
        node = self._existing(names)
        node.owner = request.query.get("owner") or node.owner
        node.group = request.query.get("group") or node.group
        return Response(200)

    def _set_times(self, request: Request, names: Names) -> Response:
        node = self._existing(names)
        if request.query.get("modificationtime", "-1") != "-1":
            node.modified = _number(request, "modificationtime", 0) / 1000
        if request.query.get("accesstime", "-1") != "-1":
            node.accessed = _number(request, "accesstime", 0) / 1000
        return Response(200)


def _write(node: Node, request: Request) -> None:
    """DATA leaves the length and time of the status as they were. CLOSE gives up the lease."""
    sync = request.query.get("syncflag", "METADATA").upper()
    if sync not in ("DATA", "METADATA", "CLOSE"):
        raise _exception("IllegalArgumentException", f"Invalid value for syncFlag: {sync}")
    node.data += request.body
    if sync != "DATA":
        node.touch()
    lease_id = request.query.get("leaseid")
    node.lease = Lease(lease_id, LEASE_SECONDS) if lease_id and sync != "CLOSE" else None


def _file_status(suffix: str, node: Node) -> dict[str, object]:
    return {
        "length": node.length,
        "pathSuffix": suffix,
        "type": "DIRECTORY" if node.is_directory else "FILE",
        "blockSize": 0 if node.is_directory else 256 << 20,
        "accessTime": round(node.accessed * 1000),
        "modificationTime": round(node.modified * 1000),
        "replication": 0 if node.is_directory else 1,
        "permission": f"{node.mode:o}",
        "owner": node.owner,
        "group": node.group,
        **({} if node.is_directory else {"msExpirationTime": 0}),
        "aclBit": False,
    }


def _parse_path(path: str) -> Names:
    return tuple(name for name in path.split("/") if name)


def _path(names: Names) -> str:
    return "/" + "/".join(names)


def _mode(request: Request) -> int:
    text = request.query.get("permission", f"{DEFAULT_MODE:o}")
    if not re.fullmatch("[01]?[0-7]{1,3}", text):
        raise _exception("IllegalArgumentException", f"Invalid permission: {text}")
    return int(text, 8)


def _number(request: Request, name: str, default: int) -> int:
    text = request.query.get(name, str(default))
    if not text.isdecimal():
        raise _exception("IllegalArgumentException", f"Invalid value for {name}: {text}")
    return int(text)


def _boolean(value: bool) -> Response:
    return json_response(200, {"boolean": value})


def _exception(name: str, message: str) -> Refusal:
    status, package = EXCEPTIONS[name]
    remote = {
        "exception": name,
        "message": f"{message} [{uuid.uuid4()}][{datetime.now(UTC).isoformat()}]",
        "javaClassName": f"{package}.{name}",
    }
    return Refusal(json_response(status, {"RemoteException": remote}))
