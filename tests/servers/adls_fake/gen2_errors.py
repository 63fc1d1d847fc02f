"""The errors of the DFS API. The codes and statuses are Azure's; the wording is not."""

import uuid
from datetime import UTC, datetime

from .web import Refusal, json_response

ERRORS = {
    "AuthenticationFailed": (403, "Server failed to authenticate the request."),
    "AuthorizationPermissionMismatch": (403, "The signature does not permit this operation."),
    "ConditionNotMet": (412, "A conditional header is not met."),
    "ContentLengthMustBeZero": (400, "This request takes no body."),
    "DirectoryNotEmpty": (409, "The directory is not empty."),
    "FilesystemNotFound": (404, "The filesystem does not exist."),
    "InvalidAuthenticationInfo": (401, "The bearer token is not valid for this service."),
    "InvalidDestinationPath": (409, "An element of the destination is not a directory."),
    "InvalidFlushPosition": (400, "The data has gaps, or does not end at the position."),
    "InvalidHeaderValue": (400, "A header's value is not valid."),
    "InvalidQueryParameterValue": (400, "A query parameter's value is not valid."),
    "InvalidRange": (416, "The range starts beyond the end of the file."),
    "InvalidRenameSourcePath": (409, "The destination is the source, or is inside it."),
    "InvalidSourceOrDestinationResourceType": (409, "Source and destination differ in type."),
    "InvalidSourceUri": (400, "The source URI is not valid."),
    "InvalidUri": (400, "The request URI is not valid."),
    "LeaseAlreadyPresent": (409, "The path is already leased."),
    "LeaseIdMismatch": (412, "The path is leased under another id."),
    "LeaseIdMismatchWithLeaseOperation": (409, "The path is leased under another id."),
    "LeaseIdMissing": (412, "The path is leased, and the request has no lease id."),
    "LeaseLost": (412, "The lease has expired."),
    "LeaseNotPresent": (412, "The path is not leased."),
    "LeaseNotPresentWithLeaseOperation": (409, "The path is not leased."),
    "MissingRequiredHeader": (400, "A mandatory header is missing."),
    "MissingRequiredQueryParameter": (400, "A mandatory query parameter is missing."),
    "NoAuthenticationInformation": (401, "The request has no credentials."),
    "PathAlreadyExists": (409, "The path already exists."),
    "PathConflict": (409, "The path, or an element of it, is of the wrong type."),
    "PathNotFound": (404, "The path does not exist."),
    "RenameDestinationParentPathNotFound": (404, "The destination's parent does not exist."),
    "SourceConditionNotMet": (412, "A conditional header for the source is not met."),
    "SourcePathNotFound": (404, "The source of the rename does not exist."),
    "UnsupportedHttpVerb": (405, "The resource does not support this verb."),
}


def error(code: str, detail: str = "", headers: dict[str, str] | None = None) -> Refusal:
    status, message = ERRORS[code]
    message = f"{message} {detail}".strip()
    message += f"\nRequestId:{uuid.uuid4()}\nTime:{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f}0Z"
    body = {"error": {"code": code, "message": message}}
    return Refusal(json_response(status, body, {"x-ms-error-code": code, **(headers or {})}))
