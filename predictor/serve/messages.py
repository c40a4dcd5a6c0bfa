"""JSON decoding, encoding and validation for all protocols. No error message quotes the request."""

import json
import logging
import traceback
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from predictor.errors import InputError, PredictorError

type Json = dict[str, Any]

# The `code` of an error response that the HTTP layer produces, by status. Clients depend on these values.
HTTP_ERROR_CODES = {
    400: "bad_request",
    401: "unauthorized",
    403: "forbidden",
    404: "not_found",
    405: "method_not_allowed",
    413: "request_too_large",
    415: "unsupported_media_type",
}


class Message(BaseModel):
    """The base class of JSON messages. Validation rejects unknown fields and never coerces a type."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, defer_build=True)


def decode_json(data: bytes) -> object:
    """Parse `data` as JSON in UTF-8, with an optional byte order mark. Raise `InputError` if it is not."""
    # pydantic's parser would reject the lone surrogate that is left when JavaScript slices an emoji.
    try:
        return json.loads(data.decode("utf-8-sig"))
    except ValueError, RecursionError:
        raise InputError("the request is not JSON in UTF-8") from None


def encode_json(value: object) -> bytes:
    """Return `value` as compact ASCII JSON on one line."""
    return json.dumps(value, separators=(",", ":")).encode()


def validate_message[M: Message](message_type: type[M], fields: object) -> M:
    """Return `fields` as a `message_type`, or raise an `InputError` that names the first invalid field."""
    if not isinstance(fields, dict):
        raise InputError("the request must be a JSON object")
    if not fields.keys() <= message_type.model_fields.keys():
        raise InputError(f"unknown field; the fields are {', '.join(message_type.model_fields)}")
    try:
        return message_type.model_validate(fields)
    except ValidationError as error:
        first_error = error.errors()[0]
        # Only the first element of the location is a field name. Later ones can be keys that the client sent.
        raise InputError(": ".join([*map(str, first_error["loc"][:1]), first_error["msg"]])) from None


def report_error(error: Exception) -> str:
    """Return a message for `error` that is safe to send to a client, and log `error` if it is unexpected.

    An exception other than `PredictorError` is a bug. Only its type and traceback are reported, because its
    message could contain typed text.
    """
    if isinstance(error, PredictorError):
        return str(error)
    summary = f"internal error ({type(error).__name__})"
    logging.getLogger("predictor").error("%s\n%s", summary, "".join(traceback.format_tb(error.__traceback__)))
    return summary


def build_error_body(error: Exception) -> Json:
    """Return the body of the error response for `error`: its `report_error` message, and its stable code."""
    code = error.code if isinstance(error, PredictorError) else "internal_error"
    return {"error": report_error(error), "code": code}


def build_http_error_body(status: int, message: str) -> Json:
    """Return the body of the error response for a request that is rejected with `status` and `message`."""
    return {"error": message, "code": HTTP_ERROR_CODES.get(status, "error")}
