"""Access control for the HTTP server.

Suggestions reveal what a person writes, so by default the server rejects requests from other web origins,
other machines and other operating system accounts.
"""

import hmac
import ipaddress
import os
import re
import socket
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from predictor.errors import InputError
from predictor.serve.listener import LOOPBACK_HOST
from predictor.serve.messages import build_http_error_body
from predictor.serve.methods import METHODS, MethodKind

if TYPE_CHECKING:
    import psutil

type Address = tuple[str, int]  # host, port

_PUBLIC_PATH_PATTERN = re.compile(r"/|/health|/openapi\.json|/page/[\w.]+")  # these reveal no user data
_MANAGEMENT_PATHS = {
    f"/v1/{name}" for name, method in METHODS.items() if method.kind is MethodKind.MANAGEMENT
}
_ORIGIN_PATTERN = re.compile(r"[a-z][a-z0-9+.-]*://[^/?#*\s]+")
_HOST_PATTERN = re.compile(r"(?:\[(?P<ipv6>[^]]+)]|(?P<name>[^:]+))(?::[0-9]+)?")

# Linux's sock_diag(7) interface, which looks up one socket in microseconds.
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 4, 20, 1
_NETLINK_HEADER = struct.Struct("=IHHII")  # nlmsghdr: length, type, flags, sequence number, port id
_DIAG_REQUEST = struct.Struct("=BBxxI")  # inet_diag_req_v2: family, protocol, state mask
_DIAG_SOCKET_ID = struct.Struct(
    "!HH16s16sIq"
)  # inet_diag_sockid: ports, hosts (local first), interface, cookie
_DIAG_RESPONSE = struct.Struct("=xBxx48x12xII")  # inet_diag_msg: state, user id, inode
_TCP_LISTEN = 10  # if no connection matches, the kernel falls back to a listening socket


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def parse_origin(text: str) -> str:
    """Return `text` as browsers send it in an Origin header: in lower case, without a default port.

    Raise `InputError` unless it is exactly one origin. "*" and "null" are invalid: any site can match them.
    """
    origin = text.strip().lower().removesuffix("/")
    if not _ORIGIN_PATTERN.fullmatch(origin):
        raise InputError(
            f"{text!r} is not an origin; give one scheme and host, such as http://localhost:3000"
        )
    return origin.removesuffix(":443" if origin.startswith("https:") else ":80")


class Rejection(NamedTuple):
    """The HTTP status and the error message for a request that the access policy rejects."""

    status: int
    message: str


@dataclass(frozen=True)
class AccessPolicy:
    """The rules that determine which requests the server accepts.

    Attributes:
        host: The host that the server listens on.
        token: The bearer token that clients must send. If it is None, clients must run under the server's
            operating system account.
        allowed_origins: Other web origins that may predict and learn.
        management_origins: Other web origins that may also read, replace and erase the profile.
    """

    host: str = LOOPBACK_HOST
    token: str | None = None
    allowed_origins: tuple[str, ...] = ()
    management_origins: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.token is not None and not re.fullmatch(r"[!-~]+", self.token):
            raise InputError(
                "the token must consist of ASCII letters, digits and punctuation, with no spaces"
            )
        if not (self.token or is_loopback(self.host)):
            raise InputError(f"host {self.host!r} is not loopback, so it needs a token: set PREDICTOR_TOKEN")

    def find_rejection(
        self, http_method: str, path: str, headers: Headers, is_same_account: Callable[[], bool]
    ) -> Rejection | None:
        """Return the reason to reject a request for `path` with `headers`, or None to accept the request.

        `is_same_account` returns whether the client runs under the server's account. It makes system calls,
        so it is called only when its result matters.
        """
        # In DNS rebinding, a site resolves its own name to this machine and so becomes same-origin, but that
        # name appears in Host. On other interfaces the server's names are unknown, and the token protects it.
        host = headers.get("host", "").lower()
        host_match = _HOST_PATTERN.fullmatch(host)
        if is_loopback(self.host) and not (
            host_match and is_loopback(host_match["ipv6"] or host_match["name"])
        ):
            return Rejection(403, "the Host header must name this machine's loopback address")

        is_public = bool(_PUBLIC_PATH_PATTERN.fullmatch(path))
        server_origins = (f"http://{host}", f"https://{host}")
        origin = _infer_origin(headers, server_origins[0], is_public)
        if origin not in (*server_origins, *self.allowed_origins, *self.management_origins):
            return Rejection(403, "requests from this origin are not allowed; name it with --allow-origin")
        if path in _MANAGEMENT_PATHS and origin not in (*server_origins, *self.management_origins):
            return Rejection(403, "this origin may only predict and learn; name it with --manage-origin")

        if not (self.token or is_public or is_same_account()):
            return Rejection(
                403, "only the account that started the server may use it, unless it has a token"
            )
        if self.token and not is_public and http_method != "OPTIONS":  # a CORS preflight has no token
            scheme, _, token = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(token.encode(), self.token.encode()):
                return Rejection(401, "send the token as 'Authorization: Bearer TOKEN'")
        return None


def _infer_origin(headers: Headers, server_origin: str, is_public: bool) -> str | None:
    """Return the origin of the page that sent a request with `headers`, or None for an unknown foreign one.

    Browsers send no Origin header for images, scripts and links, so Sec-Fetch-Site and Referer are used,
    unless the path `is_public`. Other programs send none of these headers, and get `server_origin`.
    """
    if "origin" in headers:
        return headers["origin"]
    if is_public:
        return server_origin
    referrer_match = _ORIGIN_PATTERN.match(headers.get("referer", server_origin))
    is_cross_origin = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    return referrer_match[0] if referrer_match and not is_cross_origin else None


class AccountVerifier:
    """Determines whether the client of a loopback connection runs under this process's account."""

    def __init__(self) -> None:
        self._recent_processes: list[psutil.Process] = []  # earlier clients, most recent first

    def is_same_account(self, client: Address, server: Address) -> bool:
        """Return whether this account owns the socket at `client` that is connected to `server`.

        The result is False if the owner cannot be determined.
        """
        if sys.platform == "linux":
            with suppress(OSError):  # a sandbox may not provide sock_diag
                return _get_linux_socket_uid(client, server) == os.geteuid()
        if sys.platform == "win32":
            return _is_same_windows_account(client, server)
        return self._has_connected_process(client, server)

    def _has_connected_process(self, client: Address, server: Address) -> bool:
        """Return whether any process of this account has a TCP connection from `client` to `server`.

        The processes are scanned, recent clients first, because macOS reveals a socket's owner only to root.
        """
        import psutil

        username = psutil.Process().username()

        def has_connection(process: psutil.Process) -> bool:
            with suppress(psutil.Error):
                if process.is_running() and process.username() == username:
                    return any(
                        _is_same_address(connection.laddr, client)
                        and _is_same_address(connection.raddr, server)
                        for connection in process.net_connections("tcp")
                    )
            return False

        client_process = next(filter(has_connection, self._recent_processes), None) or next(
            filter(has_connection, psutil.process_iter()), None
        )
        if client_process:
            others = [
                other for other in self._recent_processes if other != client_process and other.is_running()
            ]
            self._recent_processes = [client_process, *others]
        return client_process is not None


def _get_linux_socket_uid(client: Address, server: Address) -> int | None:
    """Return the user id of the socket at `client` that is connected to `server`, or None if it is closed.

    A closed socket has no inode, and the kernel reports root as its owner. Raise `OSError` if the connection
    does not exist or sock_diag is unavailable.
    """
    if sys.platform != "linux":
        raise OSError
    family = socket.AF_INET6 if ":" in client[0] else socket.AF_INET
    packed_hosts = (socket.inet_pton(family, host) for host, _ in (client, server))
    request = _DIAG_REQUEST.pack(family, socket.IPPROTO_TCP, 0xFFFFFFFF)
    request += _DIAG_SOCKET_ID.pack(client[1], server[1], *packed_hosts, 0, -1)
    header = _NETLINK_HEADER.pack(
        _NETLINK_HEADER.size + len(request), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0
    )
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as netlink:
        netlink.send(header + request)
        response = netlink.recv(4096)
    if _NETLINK_HEADER.unpack_from(response)[1] != _SOCK_DIAG_BY_FAMILY:
        raise OSError
    state, uid, inode = _DIAG_RESPONSE.unpack_from(response, _NETLINK_HEADER.size)
    return int(uid) if inode and state != _TCP_LISTEN else None


def _is_same_windows_account(client: Address, server: Address) -> bool:
    """Return whether a process of this account owns the established connection from `client` to `server`.

    This searches the system's connection table, which Windows would read in full even for a single process.
    """
    import psutil

    with suppress(psutil.Error):
        for kind in ("tcp4", "tcp6"):
            for connection in psutil.net_connections(kind):
                if (
                    connection.status == "ESTABLISHED"
                    and _is_same_address(connection.laddr, client)
                    and _is_same_address(connection.raddr, server)
                ):
                    client_username = psutil.Process(connection.pid).username() if connection.pid else None
                    return client_username == psutil.Process().username()
    return False


def _is_same_address(psutil_address: tuple[object, ...], address: Address) -> bool:
    """Return whether `psutil_address` equals `address`. Dual-stack sockets prefix IPv4 with ::ffff:."""
    if not psutil_address:
        return False
    return (str(psutil_address[0]).removeprefix("::ffff:"), psutil_address[1]) == tuple(address)


@dataclass(frozen=True)
class AccessControlMiddleware:
    """ASGI middleware that enforces `policy` on each request, before any of its body is read."""

    app: ASGIApp
    policy: AccessPolicy
    account_verifier: AccountVerifier = field(default_factory=AccountVerifier)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        def is_same_account() -> bool:
            client = scope["client"]
            return bool(client) and self.account_verifier.is_same_account(client, scope["server"])

        app = self.app
        headers = Headers(scope=scope)
        if rejection := self.policy.find_rejection(scope["method"], scope["path"], headers, is_same_account):
            body = build_http_error_body(rejection.status, rejection.message)
            app = JSONResponse(body, rejection.status, {"www-authenticate": "Bearer"})
        await app(scope, receive, send)
