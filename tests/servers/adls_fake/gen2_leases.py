"""Leases on Gen2's paths. A break takes effect at once."""

import uuid

from .gen2_errors import error
from .tree import Lease, Node
from .web import Request, Response


def check(node: Node, request: Request, header: str = "x-ms-lease-id") -> None:
    """Refuse a change by anyone but the holder."""
    given, lease = request.headers.get(header), node.lease
    if lease and lease.active:
        if given != lease.id:
            raise error("LeaseIdMismatch" if given else "LeaseIdMissing")
    elif given:
        raise error("LeaseLost" if lease and lease.id == given else "LeaseNotPresent")


def proposed(request: Request) -> Lease:
    duration = request.headers.get("x-ms-lease-duration")
    if duration is None:
        raise error("MissingRequiredHeader", "x-ms-lease-duration")
    if duration != "-1" and not (duration.isdecimal() and 15 <= int(duration) <= 60):
        raise error("InvalidHeaderValue", "x-ms-lease-duration")
    lease_id = request.headers.get("x-ms-proposed-lease-id", str(uuid.uuid4()))
    try:
        uuid.UUID(lease_id)
    except ValueError:
        raise error("InvalidHeaderValue", "x-ms-proposed-lease-id") from None
    return Lease(lease_id, int(duration))


def act(node: Node, request: Request, action: str) -> Response:
    lease = node.lease
    if action == "acquire":
        wanted = proposed(request)
        if lease and lease.active and lease.id != wanted.id:
            raise error("LeaseAlreadyPresent")
        node.lease = wanted
        return Response(201, {"x-ms-lease-id": wanted.id})
    if lease is None:
        raise error("LeaseNotPresentWithLeaseOperation")
    if action == "break":
        node.lease = None
        return Response(202, {"x-ms-lease-time": "0"})
    if request.headers.get("x-ms-lease-id") != lease.id:
        raise error("LeaseIdMismatchWithLeaseOperation")
    match action:
        case "renew":
            node.lease = Lease(lease.id, lease.seconds)
        case "change":
            lease.id = request.headers.get("x-ms-proposed-lease-id", lease.id)
        case "release":
            node.lease = None
        case _:
            raise error("InvalidHeaderValue", "x-ms-lease-action")
    return Response(200, {"x-ms-lease-id": lease.id})


def headers(node: Node) -> dict[str, str]:
    if node.lease and node.lease.active:
        return {"x-ms-lease-state": "leased", "x-ms-lease-status": "locked"}
    state = "expired" if node.lease else "available"
    return {"x-ms-lease-state": state, "x-ms-lease-status": "unlocked"}
