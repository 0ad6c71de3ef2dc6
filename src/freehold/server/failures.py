"""Turn exceptions into error responses, all in the format of OpenAI's errors."""

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from freehold import errors
from freehold.ledger.events import Json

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


def failure(message: str, kind: str, code: str | None = None) -> Json:
    return {"error": {"message": message, "type": kind, "code": code}}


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
            status = 400 if request.url.path.startswith("/v1/") else 422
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
    body = failure(message, kind)
    if isinstance(error, errors.Invalid) and error.fields:
        body["error"]["fields"] = error.fields
    return JSONResponse(body, status, headers)
