"""The one call of the JSON API that object_store makes: a batch of deletes."""

import json
import re
from collections.abc import Callable
from http import HTTPStatus
from urllib.parse import unquote

from .messages import Reply, Request, error, whole

PATH = "/batch/storage/v1"
MAX_CALLS = 100
BOUNDARY = "batch_reply"

_CALL = re.compile(
    r"^content-id: <([^>]+)>.*?^DELETE /storage/v1/b/([^/]+)/o/(\S+) HTTP/1\.1",
    re.IGNORECASE | re.MULTILINE | re.DOTALL,
)


def answer(body: bytes, call: Callable[[Request], Reply]) -> Reply:
    calls = _CALL.findall(body.decode(errors="replace"))
    if not 0 < len(calls) <= MAX_CALLS:
        return error(400, "InvalidArgument", f"A batch holds 1 to {MAX_CALLS} deletes.")
    lines = []
    for content_id, bucket, key in calls:
        reply = call(Request("DELETE", unquote(f"/{bucket}/{key}")))
        reply.body.read()
        status = HTTPStatus(reply.status)
        failure = {"error": {"code": status.value, "message": status.phrase}}
        content = "" if status.is_success else json.dumps(failure)
        lines += [
            *(f"--{BOUNDARY}", "Content-Type: application/http"),
            *(f"Content-ID: <response-{content_id}>", ""),
            *(f"HTTP/1.1 {status.value} {status.phrase}", f"Content-Length: {len(content)}", ""),
            content,
        ]
    document = "\r\n".join([*lines, f"--{BOUNDARY}--", ""])
    return whole(200, f"multipart/mixed; boundary={BOUNDARY}", document)
