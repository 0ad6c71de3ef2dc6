"""Turn exceptions into error responses, in the format of the API that was called.

Freehold's own API uses OpenAI's format.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection

from freehold import errors
from freehold.ledger.events import Json

OLLAMA_PATH = "/ollama/"
#: The paths under which Freehold speaks other makers' APIs.
CLIENT_PATHS = ("/v1/", OLLAMA_PATH)

_ANTHROPIC_KINDS = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
}
_KINDS: dict[type[Exception], tuple[int, str]] = {
    errors.Invalid: (400, "invalid_request_error"),
    errors.Unauthenticated: (401, "authentication_error"),
    errors.Forbidden: (403, "permission_error"),
    errors.NotFound: (404, "not_found_error"),
    errors.Conflict: (409, "conflict_error"),
    errors.TooLarge: (413, "request_too_large"),
    errors.TooMany: (429, "rate_limit_error"),
    errors.ModelError: (502, "model_error"),
    errors.Unavailable: (503, "unavailable_error"),
    errors.Outage: (503, "unavailable_error"),
    errors.DiskFull: (507, "disk_full_error"),
}


@dataclass(frozen=True)
class Failure:
    status: int
    message: str
    kind: str
    code: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    #: A message for each field of a form.
    fields: Mapping[str, str] = field(default_factory=dict)

    def for_openai(self) -> Json:
        error: Json = {"message": self.message, "type": self.kind, "code": self.code}
        return {"error": error | ({"fields": self.fields} if self.fields else {})}

    def for_anthropic(self) -> Json:
        usual = "api_error" if self.status >= 500 else "invalid_request_error"
        kind = _ANTHROPIC_KINDS.get(self.status, usual)
        return {"type": "error", "error": {"type": kind, "message": self.message}}

    def for_ollama(self) -> Json:
        return {"error": self.message}

    def response(self, request: HTTPConnection) -> JSONResponse:
        path = request.scope["path"]
        if path.startswith(OLLAMA_PATH):
            body = self.for_ollama()
        elif path.startswith("/v1/messages") or "anthropic-version" in request.headers:
            body = self.for_anthropic()
        else:
            body = self.for_openai()
        return JSONResponse(body, self.status, self.headers)


def handle_failures(api: FastAPI) -> None:
    expected = errors.FreeholdError, RequestValidationError, HTTPException, ClientDisconnect
    for kind in (*expected, Exception):
        api.add_exception_handler(kind, _respond)


async def _respond(request: Request, error: Exception) -> JSONResponse:
    status, kind = _KINDS.get(type(error), (500, "server_error"))
    message = str(error)
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    match error:
        case RequestValidationError():
            faults = [fault | {"loc": fault["loc"][1:] or fault["loc"]} for fault in error.errors()]
            status = 400 if request.url.path.startswith(CLIENT_PATHS) else 422
            message, kind = f"{errors.describe(faults)}.", "invalid_request_error"
        case HTTPException():
            status, message, kind = error.status_code, error.detail, "invalid_request_error"
            headers = dict(error.headers or {})
        case errors.TooMany():
            headers = {"Retry-After": str(error.retry_after)}
        case ClientDisconnect():
            status, message, kind = 400, "The request ended early.", "invalid_request_error"
        case _ if not isinstance(error, errors.FreeholdError):
            message = "Freehold met an internal error. The details are in freehold.log."
    fields = error.fields if isinstance(error, errors.Invalid) else {}
    return Failure(status, message, kind, headers=headers, fields=fields).response(request)
