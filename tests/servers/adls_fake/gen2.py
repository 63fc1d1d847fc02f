"""The DFS API of an account with a hierarchical namespace and one filesystem."""

import re
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from urllib.parse import unquote

from . import gen2_format as wire
from . import gen2_leases as leases
from .gen2_auth import SUPERUSER, Gatekeeper
from .gen2_errors import error
from .tree import Names, Node
from .web import Refusal, Request, Response, json_response, parse_query

# A tenth of Azure's, so that tests meet continuation with few files.
PAGE = 500


@dataclass(frozen=True)
class Call(Request):
    """A request that has been let in."""

    names: Names
    user: str

    def number(self, name: str) -> int:
        if name not in self.query:
            raise error("MissingRequiredQueryParameter", name)
        if not self.query[name].isdecimal():
            raise error("InvalidQueryParameterValue", name)
        return int(self.query[name])


class Gen2:
    def __init__(self, account: str, filesystem: str, gatekeeper: Gatekeeper) -> None:
        self._account = account
        self._filesystem = filesystem
        self._gatekeeper = gatekeeper
        self._root = Node(True, 0o750, SUPERUSER, SUPERUSER)

    def answer(self, request: Request) -> Response:
        try:
            response = self._dispatch(request)
        except Refusal as refusal:
            response = refusal.response
        response.headers["x-ms-request-id"] = str(uuid.uuid4())
        for echoed in request.headers.keys() & {"x-ms-version", "x-ms-client-request-id"}:
            response.headers[echoed] = request.headers[echoed]
        return response

    def _dispatch(self, request: Request) -> Response:
        account, filesystem, path = [*unquote(request.raw_path).split("/", 3), "", ""][1:4]
        if account != self._account or not filesystem:
            raise error("InvalidUri")
        operation, permissions = self._route(request)
        user = self._gatekeeper.identify(request, filesystem, permissions)
        if filesystem != self._filesystem:
            raise error("FilesystemNotFound")
        names = wire.parse_path(path)
        # Assumed: of the operations on a path, only those on access control take the root.
        on_filesystem = operation in (self._list, self._filesystem_properties)
        if operation not in (self._get_access, self._set_access) and on_filesystem == bool(names):
            raise error("InvalidUri")
        if request.body and operation != self._append:
            raise error("ContentLengthMustBeZero")
        return operation(Call(**vars(request), names=names, user=user))

    def _route(self, request: Request) -> tuple[Callable[[Call], Response], str]:
        """The operation, and the permissions of which a SAS needs one."""
        query = request.query
        # Java cannot send PATCH.
        method = request.headers.get("x-http-method-override", request.method)
        match method, query.get("resource") or query.get("action") or query.get("comp"):
            case "GET", "filesystem":
                return self._list, "l"
            case "HEAD", "filesystem":
                return self._filesystem_properties, "r"
            case "PUT", "file" | "directory":
                return self._create, "cw"
            case "PUT", None if "x-ms-rename-source" in request.headers:
                return self._rename, "mw"
            case "PATCH", "append":
                return self._append, "aw"
            case "PATCH", "flush":
                return self._flush, "aw"
            case "PATCH", "setAccessControl":
                return self._set_access, "op"
            case "HEAD", "getAccessControl":
                return self._get_access, "e"
            case "HEAD", None | "getStatus":
                return self._status, "re"
            case "GET", None:
                return self._read, "r"
            case "DELETE", None:
                return self._delete, "d"
            # The second is the Blob API's form, which Microsoft's SDK uses.
            case ("POST", None) | ("PUT", "lease"):
                return self._lease, "w"
            case "PUT" | "PATCH", None:
                raise error("MissingRequiredQueryParameter")
            case _, None:
                raise error("UnsupportedHttpVerb")
        raise error("InvalidQueryParameterValue")

    def _existing(self, call: Call) -> Node:
        node = self._root.find(call.names)
        if node is None:
            raise error("PathNotFound")
        _check_conditions(node, call)
        return node

    def _filesystem_properties(self, _: Call) -> Response:
        return Response(200, wire.version_headers(self._root) | {"x-ms-namespace-enabled": "true"})

    def _list(self, call: Call) -> Response:
        if "recursive" not in call.query:
            raise error("MissingRequiredQueryParameter", "recursive")
        base = wire.parse_path(call.query.get("directory", ""))
        node = self._root.find(base)
        if node is None:
            raise error("PathNotFound")
        if not node.is_directory:
            return json_response(200, {"paths": [wire.list_entry(base, node)]})
        size = min(PAGE, call.number("maxresults")) if "maxresults" in call.query else PAGE
        if size == 0:
            raise error("InvalidQueryParameterValue", "maxResults")
        after = wire.parse_token(call.query.get("continuation", ""))
        found = list(islice(node.walk(call.flag("recursive"), after), size + 1))
        more = {"x-ms-continuation": wire.token(found[size - 1][0])} if len(found) > size else {}
        paths = [wire.list_entry(base + names, entry) for names, entry in found[:size]]
        return json_response(200, {"paths": paths}, more)

    def _create(self, call: Call) -> Response:
        is_directory, headers = call.query["resource"] == "directory", call.headers
        old = self._root.find(call.names)
        _check_destination(old, call)
        if old and old.is_directory != is_directory:
            raise error("PathConflict")
        umask = wire.parse_mode(headers.get("x-ms-umask", "0027"))
        mode = wire.parse_mode(headers.get("x-ms-permissions", "0777" if is_directory else "0666"))
        lease = leases.proposed(call) if "x-ms-proposed-lease-id" in headers else None
        parent = self._root.make_directories(call.names[:-1], 0o777 & ~umask, call.user)
        if parent is None:
            raise error("PathConflict")
        if old and is_directory:
            node = old  # Assumed: it keeps its mode as well as its content.
            node.touch()
        else:
            owner = headers.get("x-ms-owner", call.user)
            node = Node(is_directory, mode & ~umask, owner, headers.get("x-ms-group", parent.group))
        node.lease = lease or (old.lease if old else None)
        node.properties = headers.get("x-ms-properties", "")
        node.content_type = headers.get("x-ms-content-type", node.content_type)
        parent.children[call.names[-1]] = node
        return Response(201, wire.version_headers(node))

    def _rename(self, call: Call) -> Response:
        source, target = self._rename_source(call), call.names
        node = self._root.find(source)
        if node is None:
            raise error("SourcePathNotFound")
        if not _matches(node, call.headers.get("x-ms-source-if-match", "*")):
            raise error("SourceConditionNotMet")
        leases.check(node, call, "x-ms-source-lease-id")
        old = self._root.find(target)
        _check_destination(old, call)
        if target[: len(source)] == source:
            raise error("InvalidRenameSourcePath")
        if old and old.is_directory != node.is_directory:
            raise error("InvalidSourceOrDestinationResourceType")
        if old and old.is_directory and call.query.get("mode") != "legacy":
            target += source[-1:]
            if self._root.find(target):
                raise error("PathAlreadyExists")
        elif old and old.children:
            raise error("DirectoryNotEmpty")
        parent = self._root.find(target[:-1])
        if parent is None:
            raise error("RenameDestinationParentPathNotFound")
        if not parent.is_directory:
            raise error("InvalidDestinationPath")
        parent.children[target[-1]] = self._root.detach(source)
        return Response(201)

    def _rename_source(self, call: Call) -> Names:
        header = call.headers["x-ms-rename-source"]
        path, _, sas = header.partition("?")
        if not header.isascii() or not path.startswith("/"):
            raise error("InvalidSourceUri")
        filesystem, _, rest = unquote(path[1:]).partition("/")
        if "authorization" not in call.headers:
            self._gatekeeper.check_sas(parse_query(sas), filesystem, "md")
        if filesystem != self._filesystem:
            raise error("SourcePathNotFound")
        if not (names := wire.parse_path(rest)):
            raise error("InvalidSourceUri")
        return names

    def _append(self, call: Call) -> Response:
        position = call.number("position")
        if "content-length" not in call.headers:
            raise error("MissingRequiredHeader", "Content-Length")
        if not call.body:
            raise error("InvalidHeaderValue", "Content-Length")
        node = self._writable(call)
        # A wrong position shows only at the flush.
        node.uncommitted[position] = call.body
        if not call.flag("flush"):
            return Response(202)
        return Response(202, _commit(node, call, position + len(call.body)))

    def _flush(self, call: Call) -> Response:
        position = call.number("position")
        return Response(200, _commit(self._writable(call), call, position))

    def _writable(self, call: Call) -> Node:
        node = self._existing(call)
        if node.is_directory:
            raise error("PathConflict")
        action = call.headers.get("x-ms-lease-action", "")
        if action.startswith("acquire"):
            leases.act(node, call, "acquire")
        else:
            leases.check(node, call)
        if action == "auto-renew":
            leases.act(node, call, "renew")
        return node

    def _set_access(self, call: Call) -> Response:
        node = self._existing(call)
        leases.check(node, call)
        if "x-ms-permissions" in call.headers:
            node.mode = wire.parse_mode(call.headers["x-ms-permissions"])
        node.owner = call.headers.get("x-ms-owner", node.owner)
        node.group = call.headers.get("x-ms-group", node.group)
        return Response(200, wire.version_headers(node))

    def _get_access(self, call: Call) -> Response:
        node = self._existing(call)
        headers = wire.version_headers(node) | wire.access_headers(node)
        return Response(200, headers | {"x-ms-acl": wire.acl(node)})

    def _status(self, call: Call) -> Response:
        node = self._existing(call)
        headers = wire.status_headers(node) | {"Content-Length": str(node.length)}
        if "action" not in call.query:
            headers["x-ms-properties"] = node.properties
        return Response(200, headers)

    def _read(self, call: Call) -> Response:
        node = self._existing(call)
        headers = wire.status_headers(node)
        # Microsoft's SDK reads through the Blob API, which has this header of its own.
        wanted = call.headers.get("x-ms-range") or call.headers.get("range", "")
        if not (bounds := re.fullmatch(r"bytes=(\d+)-(\d*)", wanted)):
            return Response(200, headers, bytes(node.data))
        start, end = int(bounds[1]), min(int(bounds[2] or node.length) + 1, node.length)
        if start >= end:
            raise error("InvalidRange", headers={"Content-Range": f"bytes */{node.length}"})
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{node.length}"
        return Response(206, headers, bytes(node.data[start:end]))

    def _delete(self, call: Call) -> Response:
        node = self._existing(call)
        leases.check(node, call)
        if node.children and not call.flag("recursive"):
            raise error("DirectoryNotEmpty")
        wire.parse_token(call.query.get("continuation", ""))
        below = [names for names, _ in node.walk(recursive=True)]
        if len(below) <= PAGE:
            self._root.detach(call.names)
            return Response(200)
        for names in reversed(below[-PAGE:]):
            node.detach(names)
        return Response(200, {"x-ms-continuation": wire.token(below[-PAGE])})

    def _lease(self, call: Call) -> Response:
        if "x-ms-lease-action" not in call.headers:
            raise error("MissingRequiredHeader", "x-ms-lease-action")
        node = self._existing(call)
        response = leases.act(node, call, call.headers["x-ms-lease-action"])
        response.headers.update(wire.version_headers(node))
        return response


def _commit(node: Node, call: Call, position: int) -> dict[str, str]:
    """Make what was appended, up to `position`, a part of the file."""
    end, parts = node.length, []
    while end < position and end in node.uncommitted:
        parts.append(node.uncommitted[end])
        end += len(parts[-1])
    if end != position:
        raise error("InvalidFlushPosition")
    node.data += b"".join(parts)
    retained = call.flag("retainuncommitteddata")
    node.uncommitted = {at: data for at, data in node.uncommitted.items() if retained and at >= end}
    node.content_type = call.headers.get("x-ms-content-type", node.content_type)
    if call.headers.get("x-ms-lease-action", "").endswith("release"):
        node.lease = None
    node.touch()
    return wire.version_headers(node)


def _matches(node: Node | None, etag: str) -> bool:
    return node is not None and etag.strip('"') in ("*", node.etag)


def _check_conditions(node: Node | None, call: Call) -> None:
    if "if-match" in call.headers and not _matches(node, call.headers["if-match"]):
        raise error("ConditionNotMet")
    if _matches(node, call.headers.get("if-none-match", "")):
        reading = call.method in ("GET", "HEAD")
        raise Refusal(Response(304)) if reading else error("ConditionNotMet")


def _check_destination(old: Node | None, call: Call) -> None:
    if old and call.headers.get("if-none-match") == "*":
        raise error("PathAlreadyExists", headers={"x-ms-existing-resource-type": wire.kind(old)})
    _check_conditions(old, call)
    if old:
        leases.check(old, call)
