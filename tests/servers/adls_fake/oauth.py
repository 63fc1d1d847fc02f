"""Microsoft Entra's token endpoint, for one service principal with a client secret."""

import secrets
import time
import uuid

from .web import Refusal, Request, Response, json_response, parse_query

STORAGE_SCOPE = "https://storage.azure.com/.default"
GEN1_SCOPE = "https://datalake.azure.net//.default"
LIFETIME_SECONDS = 3599


class Authority:
    def __init__(self, tenant_id: str, client_id: str, client_secret: str) -> None:
        self.tenant_id = tenant_id
        # What files are owned by: the principal's object id, which is not its client id.
        self.object_id = str(uuid.uuid4())
        self._client_id = client_id
        self._client_secret = client_secret
        self._issued: dict[str, tuple[str, float]] = {}

    def accepts(self, authorization: str, scope: str) -> bool:
        scheme, _, token = authorization.partition(" ")
        granted, expiry = self._issued.get(token, ("", 0))
        return scheme == "Bearer" and granted == scope and time.time() < expiry

    def answer(self, request: Request) -> Response:
        tenant, _, rest = request.raw_path.removeprefix("/").partition("/")
        if rest != "oauth2/v2.0/token":
            return Response(404)
        if request.method != "POST":
            raise _error(400, "invalid_request", 900561, "The endpoint only accepts POST requests.")
        if tenant != self.tenant_id:
            raise _error(400, "invalid_request", 90002, f"Tenant '{tenant}' not found.")
        form = parse_query(request.body.decode())
        for name in ("grant_type", "client_id", "scope"):
            if name not in form:
                raise _error(400, "invalid_request", 900144, f"The body lacks '{name}'.")
        if form["grant_type"] != "client_credentials":
            raise _error(400, "unsupported_grant_type", 70003, "The grant type is not supported.")
        if form["client_id"] != self._client_id:
            message = f"Application with identifier '{form['client_id']}' was not found."
            raise _error(400, "unauthorized_client", 700016, message)
        if form.get("client_secret") != self._client_secret:
            raise _error(401, "invalid_client", 7000215, "Invalid client secret provided.")
        if form["scope"] not in (STORAGE_SCOPE, GEN1_SCOPE):
            raise _error(400, "invalid_scope", 70011, f"The scope {form['scope']} is not valid.")

        # A fixed beginning, by which a test can search output for tokens that it never saw.
        token = f"eyJfake.{secrets.token_urlsafe(32)}"
        self._issued[token] = (form["scope"], time.time() + LIFETIME_SECONDS)
        lifetimes = dict.fromkeys(("expires_in", "ext_expires_in"), LIFETIME_SECONDS)
        return json_response(200, {"token_type": "Bearer", **lifetimes, "access_token": token})


def _error(status: int, error: str, code: int, message: str) -> Refusal:
    trace, correlation = uuid.uuid4(), uuid.uuid4()
    now = time.strftime("%Y-%m-%d %H:%M:%SZ", time.gmtime())
    ids = f"Trace ID: {trace}\r\nCorrelation ID: {correlation}\r\nTimestamp: {now}"
    body = {
        "error": error,
        "error_description": f"AADSTS{code}: {message}\r\n{ids}",
        "error_codes": [code],
        "timestamp": now,
        "trace_id": str(trace),
        "correlation_id": str(correlation),
    }
    return Refusal(json_response(status, body))
