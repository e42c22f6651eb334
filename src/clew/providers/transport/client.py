"""The HTTP client for an endpoint, set up from the given environment and never from the process's."""

import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import httpx2

from clew.providers.errors import ProviderError
from clew.providers.transport.endpoint import Endpoint, is_web_address
from clew.providers.variables import text, whole_number
from clew.version import VERSION

_SILENCE_MS = 600_000  # Claude Code's default for API_TIMEOUT_MS
_CONNECT_SECONDS = 5.0  # as in the vendors' SDKs
_KEEP_ALIVE_SECONDS = 55.0  # outlasts most tool calls, and ends before a load balancer's usual minute
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_EXTRA = "NODE_EXTRA_CA_CERTS"  # what a machine that is set up for Claude Code has
_IDENTITY = "CLAUDE_CODE_CLIENT_CERT"


def open_client(
    endpoint: Endpoint, env: Mapping[str, str], *, identified: bool = False
) -> httpx2.AsyncClient:
    """`identified`: it may be shown the user's client certificate, which is no web page's business."""
    url = httpx2.URL(endpoint.url)
    # Loading the system's certificates takes 16 ms. The context for HTTP trusts nobody, and is never used.
    trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if url.scheme == "http" else _certificates(env)
    if identified and url.scheme == "https" and text(env, _IDENTITY):
        trust = _with_identity(trust, env)
    silence = (whole_number(env, "API_TIMEOUT_MS") or _SILENCE_MS) / 1000
    return httpx2.AsyncClient(
        headers={"content-type": "application/json", "user-agent": f"clew/{VERSION}", **endpoint.headers},
        auth=endpoint.key_helper,
        timeout=httpx2.Timeout(silence, connect=min(silence, _CONNECT_SECONDS)),
        limits=httpx2.Limits(keepalive_expiry=_KEEP_ALIVE_SECONDS),
        verify=trust,
        proxy=_proxy(url, env),
        trust_env=False,
    )


def _certificates(env: Mapping[str, str]) -> ssl.SSLContext | bool:
    file, folder, extra = (text(env, name) for name in ("SSL_CERT_FILE", "SSL_CERT_DIR", _EXTRA))
    if not (file or folder or extra):
        return True
    with _loading("SSL_CERT_FILE", file):
        context = ssl.create_default_context(cafile=file or None, capath=folder or None)
    if extra:
        with _loading(_EXTRA, extra):
            context.load_verify_locations(extra)
    return context


def _with_identity(trust: ssl.SSLContext | bool, env: Mapping[str, str]) -> ssl.SSLContext:
    context = trust if isinstance(trust, ssl.SSLContext) else httpx2.create_ssl_context(trust_env=False)
    certificate, key = text(env, _IDENTITY), text(env, "CLAUDE_CODE_CLIENT_KEY")
    with _loading(f"{_IDENTITY} with its key and passphrase", certificate):
        # With no passphrase at all, OpenSSL would ask for one on the terminal.
        context.load_cert_chain(certificate, key or None, env.get("CLAUDE_CODE_CLIENT_KEY_PASSPHRASE", ""))
    return context


@contextmanager
def _loading(variable: str, file: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ProviderError(f"Cannot load {variable}, {file}: {error.strerror}. Fix or unset it.") from None


def _proxy(url: httpx2.URL, env: Mapping[str, str]) -> httpx2.Proxy | None:
    names = (f"{url.scheme}_proxy", f"{url.scheme.upper()}_PROXY", "all_proxy", "ALL_PROXY")
    name = next((name for name in names if text(env, name)), None)
    if name is None or url.host in _LOOPBACK:
        return None
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

    if proxy_bypass_environment(url.netloc.decode(), {"no": text(env, "no_proxy") or text(env, "NO_PROXY")}):
        return None
    proxy = text(env, name) if "://" in env[name] else f"http://{text(env, name)}"
    if not is_web_address(proxy):
        raise ProviderError(f"{name} is not an http:// or https:// proxy. Set it to one, or unset it.")
    trust = _certificates(env) if proxy.startswith("https:") else None
    return httpx2.Proxy(proxy, ssl_context=trust if isinstance(trust, ssl.SSLContext) else None)
