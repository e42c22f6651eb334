"""Keeps a test, and the commands that it starts, from reaching any host but this one.

Commands are given a proxy on loopback that forwards nothing. In the test's own process the socket calls are
checked as well, since a test may hand Clew an environment that has no proxy in it.
"""

import ipaddress
import socket
import socketserver
import threading
from contextlib import suppress
from functools import cache

_attempts: list[str] = []


def take_attempts() -> list[str]:
    """What has been refused since the last call."""
    attempts, _attempts[:] = _attempts[:], []
    return attempts


def proxy_variables() -> dict[str, str]:
    proxies = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"), _refusing_proxy())
    return proxies | {"NO_PROXY": "localhost,127.0.0.1,::1"}


def guard_sockets(monkeypatch) -> None:
    look_up = socket.getaddrinfo

    def checked_look_up(host, *arguments, **options):
        _require_loopback(host)
        return look_up(host, *arguments, **options)

    def checked(connect):
        def checked_connect(self, address):
            if self.family in (socket.AF_INET, socket.AF_INET6):
                _require_loopback(address[0])
            return connect(self, address)

        return checked_connect

    monkeypatch.setattr(socket, "getaddrinfo", checked_look_up)
    for name in ("connect", "connect_ex"):
        monkeypatch.setattr(socket.socket, name, checked(getattr(socket.socket, name)))


def _require_loopback(host: str | bytes | None) -> None:
    name = host.decode() if isinstance(host, bytes) else host
    if name and not _is_loopback(name):
        _attempts.append(name)
        raise PermissionError(f"tests may not reach {name}")


def _is_loopback(name: str) -> bool:
    try:
        return ipaddress.ip_address(socket.inet_aton(name)).is_loopback  # it reads short forms: 127.1
    except OSError:
        return name in ("localhost", "::1")


class _Refusal(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        with suppress(OSError):
            _attempts.append(self.rfile.readline().decode("latin-1").strip())
            while self.rfile.readline().strip():
                pass
            self.wfile.write(b"HTTP/1.1 403 Tests stay on loopback\r\nconnection: close\r\n\r\n")


@cache
def _refusing_proxy() -> str:
    """One serves all the tests of a process."""
    proxy = socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Refusal)
    proxy.daemon_threads = True
    threading.Thread(target=proxy.serve_forever, args=(None,), daemon=True).start()
    return f"http://127.0.0.1:{proxy.server_address[1]}"
