"""The HTTP server: routes for the native API, Imagineville and the keyboard page, and connection limits."""

import asyncio
import socket
import sys
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from predictor.errors import InputError
from predictor.serve import imagineville, log
from predictor.serve.access_control import AccessControlMiddleware, AccessPolicy
from predictor.serve.listener import get_listener_url
from predictor.serve.messages import Json, build_error_body, build_http_error_body, decode_json, encode_json
from predictor.serve.methods import MAX_REQUEST_BYTES, METHODS, Call, Method
from predictor.serve.responses import ErrorResponse
from predictor.serve.scheduler import Dispatcher, QueueFullError, SessionPool

type Endpoint = Callable[[Request], Awaitable[Response]]

PAGE_DIRECTORY = Path(__file__).with_name("page")
# On Windows `mimetypes` reads the registry, which can map .js to text/plain.
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

MAX_HEADER_BYTES = 128 << 10  # the request line and all headers
RECEIVE_TIMEOUT_SECONDS = 30  # from a request's first byte to its last
KEEP_ALIVE_SECONDS = 3600  # AAC users pause for minutes, and simple clients do not reconnect
SHUTDOWN_GRACE_SECONDS = 0.5
# Applies separately to connections with and without a completed response. Twelve browsers keep 72 open.
MAX_IDLE_CONNECTION_COUNT = 96
# With the idle connections, this stays well below the usual limit of 1,024 file descriptors.
BACKLOG_CONNECTION_COUNT = 128

SECURITY_HEADERS = {
    "cache-control": "no-store",  # a cached Imagineville URL would write typed text to disk
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


def serve_http(
    sessions: SessionPool, listener: socket.socket, policy: AccessPolicy, on_ready: Callable[[str], None]
) -> None:
    """Call `on_ready` with the server's URL, then serve requests on `listener` until Ctrl-C."""
    # Limits how long a search can hold the GIL while the event loop waits to read a newer request.
    sys.setswitchinterval(0.001)
    with closing(Dispatcher(sessions)) as dispatcher, suppress(KeyboardInterrupt):
        app = create_app(dispatcher, policy)
        route_paths = frozenset(route.path for route in app.routes if isinstance(route, Route))
        config = uvicorn.Config(
            LoggingMiddleware(app, route_paths),
            backlog=BACKLOG_CONNECTION_COUNT,
            http=LimitedHttpProtocol,
            ws="none",
            lifespan="off",
            access_log=False,  # Imagineville URLs contain typed text
            log_level="error",
            proxy_headers=False,
            server_header=False,
            headers=list(SECURITY_HEADERS.items()),
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
        )
        on_ready(get_listener_url(listener))
        HttpServer(config).run([listener])


def create_app(dispatcher: Dispatcher, policy: AccessPolicy) -> FastAPI:
    """Return the ASGI application, which runs the requests that `policy` accepts on `dispatcher`."""
    app = FastAPI(
        title="predictor",
        summary="Offline word prediction for on-screen, switch-access and AAC keyboards.",
        version="1",  # the API's version, as in /v1/
        docs_url=None,  # Swagger UI and ReDoc load their scripts from the internet
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers={HTTPException: _handle_http_exception},
        responses={"default": {"model": ErrorResponse, "description": "Why the request was refused."}},
    )
    for name, method in METHODS.items():
        schema = method.request_type.model_json_schema()
        app.post(
            f"/v1/{name}",
            operation_id=name,
            summary=name,
            description=method.description,
            response_model=method.response_type,
            openapi_extra={
                "requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}
            },
        )(_create_method_endpoint(dispatcher, method))

    for path, parse_query in imagineville.QUERY_PARSERS.items():
        app.add_route(path, _create_imagineville_endpoint(dispatcher, parse_query))
        for suffix in ("/future", "/next/future"):
            app.add_route(
                path + suffix, _create_static_endpoint(encode_json({"futures": []}), "application/json")
            )

    @app.get("/health", summary="health", operation_id="health")
    async def get_health() -> Response:
        try:
            return _build_json_response({"ok": True, "profile": await dispatcher.get_profile_status()})
        except Exception as error:
            return _build_error_response(error)

    for file in PAGE_DIRECTORY.iterdir():
        if file.suffix in MEDIA_TYPES:
            path = "/" if file.name == "index.html" else f"/page/{file.name}"
            app.add_route(path, _create_static_endpoint(file.read_bytes(), MEDIA_TYPES[file.suffix]))

    # The middleware that is added last runs first.
    app.add_middleware(BodyLimitMiddleware)
    if origins := (*policy.allowed_origins, *policy.management_origins):
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=("GET", "POST"),
            allow_headers=("*",),
            allow_private_network=True,
        )
    app.add_middleware(AccessControlMiddleware, policy)
    return app


def _create_method_endpoint(dispatcher: Dispatcher, method: Method) -> Endpoint:
    """Return an endpoint that calls `method` with the fields of the request's JSON body."""

    async def handle_request(request: Request) -> Response:
        # An HTML form cannot send this content type, and a cross-origin script needs a CORS preflight for it.
        if not request.headers.get("content-type", "").lower().startswith("application/json"):
            raise HTTPException(415, "send the request with 'Content-Type: application/json'")
        try:
            body = await request.body()
        except ClientDisconnect:
            raise HTTPException(400, "the client disconnected before the end of the request") from None
        return await _run_call(dispatcher, lambda: method.parse_call(decode_json(body or b"{}")))

    return handle_request


def _create_imagineville_endpoint(
    dispatcher: Dispatcher, parse_query: Callable[[Mapping[str, str]], Call]
) -> Endpoint:
    """Return an endpoint that runs the call that `parse_query` builds from the URL's query parameters."""

    async def handle_request(request: Request) -> Response:
        return await _run_call(dispatcher, lambda: parse_query(request.query_params))

    return handle_request


def _create_static_endpoint(content: bytes, media_type: str) -> Endpoint:
    async def handle_request(request: Request) -> Response:
        return Response(content, media_type=media_type)

    return handle_request


async def _run_call(dispatcher: Dispatcher, parse_call: Callable[[], Call]) -> Response:
    """Dispatch the call that `parse_call` returns, and return its response or an error response."""
    try:
        return _build_json_response(await dispatcher.dispatch_call(parse_call()))
    except Exception as error:
        return _build_error_response(error)


def _build_error_response(error: Exception) -> Response:
    """Return the response for `error`: 503 for a full queue, 422 for invalid input, and otherwise 500."""
    if isinstance(error, QueueFullError):
        return _build_json_response(build_error_body(error), 503, {"retry-after": "1"})
    return _build_json_response(build_error_body(error), 422 if isinstance(error, InputError) else 500)


async def _handle_http_exception(request: Request, error: HTTPException) -> Response:
    body = build_http_error_body(error.status_code, error.detail)
    return _build_json_response(body, error.status_code, error.headers)


def _build_json_response(body: Json, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(encode_json(body), status, headers, media_type="application/json")


@dataclass(frozen=True)
class BodyLimitMiddleware:
    """ASGI middleware that limits a request's body to the `max_request_bytes` of its method."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        method = METHODS.get(scope["path"].removeprefix("/v1/"))
        max_bytes = method.max_request_bytes if method else MAX_REQUEST_BYTES
        app: ASGIApp = RequestBodyLimitMiddleware(self.app, max_bytes)
        # Starlette would respond to an excessive Content-Length in plain text, with no error code.
        if int(Headers(scope=scope).get("content-length", 0)) > max_bytes:
            body = build_http_error_body(413, f"the request is larger than {max_bytes >> 20} MiB")
            app = _build_json_response(body, 413)
        await app(scope, receive, send)


@dataclass(frozen=True)
class LoggingMiddleware:
    """ASGI middleware that logs each request's route and status.

    A path that is not in `route_paths` could contain typed text, so it is logged as unknown.
    """

    app: ASGIApp
    route_paths: frozenset[str]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        name = scope["path"] if scope["path"] in self.route_paths else log.UNKNOWN_REQUEST_NAME
        with log.record_request(name) as log_entry:

            async def send_and_record_status(message: Message) -> None:
                log_entry.outcome = str(message.get("status", log_entry.outcome))
                await send(message)

            await self.app(scope, receive, send_and_record_status)


class LimitedHttpProtocol(HttpToolsProtocol):
    """Uvicorn's HTTP connection, with added limits on header size, receive time and idle connections."""

    _header_bytes: int | None = None  # received so far; None unless headers are being received
    _receive_timer: asyncio.TimerHandle | None = None
    _has_responded = False
    _idle_start_time = 0.0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._mark_idle()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._has_responded = True
        self._mark_idle()

    def data_received(self, data: bytes | memoryview) -> None:
        super().data_received(data)
        if self._header_bytes is not None and not self.transport.is_closing():
            self._header_bytes += len(data)
            if self._header_bytes > MAX_HEADER_BYTES:
                self.send_400_response(f"the request's headers are larger than {MAX_HEADER_BYTES >> 10} KiB")

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._header_bytes = 0
        self._receive_timer = self.loop.call_later(RECEIVE_TIMEOUT_SECONDS, self.transport.abort)

    def on_headers_complete(self) -> None:
        self._header_bytes = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._cancel_receive_timer()
        super().on_message_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._cancel_receive_timer()
        super().connection_lost(exc)

    def send_400_response(self, msg: str) -> None:
        """Reject invalid HTTP with the message `msg` in JSON, not uvicorn's plain text, and disconnect."""
        response = _build_json_response(build_http_error_body(400, msg), 400, {"connection": "close"})
        headers = (*self.server_state.default_headers, *response.raw_headers)
        header_lines = b"".join(b"%s: %s\r\n" % header for header in headers)
        self.transport.write(b"HTTP/1.1 400 Bad Request\r\n" + header_lines + b"\r\n" + response.body)
        self.transport.close()

    def _mark_idle(self) -> None:
        """Record that this connection is idle, and abort the longest idle ones that exceed the limit.

        Connections with and without a completed response are counted separately, so that clients which never
        send a request cannot evict a keyboard's connection.
        """
        self._idle_start_time = time.perf_counter()
        idle_connections = [
            connection
            for connection in self.connections
            if isinstance(connection, LimitedHttpProtocol)
            and connection._has_responded == self._has_responded
            and connection._is_waiting_for_client()
        ]
        idle_connections.sort(key=lambda connection: connection._idle_start_time)
        for connection in idle_connections[:-MAX_IDLE_CONNECTION_COUNT]:
            connection.transport.abort()

    def _is_waiting_for_client(self) -> bool:
        """Return whether the client has yet to send a complete request, or to read the response."""
        cycle = self.cycle
        return not cycle or cycle.response_complete or cycle.more_body or self.flow.write_paused

    def _cancel_receive_timer(self) -> None:
        if self._receive_timer:
            self._receive_timer.cancel()


class HttpServer(uvicorn.Server):
    """A uvicorn server whose shutdown cannot be blocked by a stalled client."""

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Shut down, and abort the connections that are still open after `SHUTDOWN_GRACE_SECONDS`."""
        for connection in self.server_state.connections:
            asyncio.get_running_loop().call_later(SHUTDOWN_GRACE_SECONDS, connection.transport.abort)
        await super().shutdown(sockets)
