"""Logins. Stored tokens are used and renewed unasked; only `log_in` ever opens a browser."""

import shlex
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from threading import Thread

import httpx2
from mcp.client import oauth

from clew.providers.transport.client import open_client
from clew.providers.transport.endpoint import Endpoint
from clew.store.home import make_private
from clew.system.environment import child_environment
from clew.tools.mcp.errors import ServerError
from clew.version import VERSION
from clew.workspace.servers.entry import Server
from clew.workspace.workspace import Workspace


def http_client(url: str, env: Mapping[str, str]) -> httpx2.AsyncClient:
    """With the proxy and certificates that a provider at this address would get."""
    client = open_client(Endpoint(url), env)
    client.headers = httpx2.Headers({"user-agent": f"clew/{VERSION}"})
    return client


async def stored_login(server: Server, workspace: Workspace) -> oauth.UserAuth:
    auth = _auth(server, workspace)
    if server.oauth.client_id and (tokens := await auth.get_tokens()):
        return _auth(server, workspace, tokens.authorization_server.issuer)
    return auth


async def log_in(server: Server, workspace: Workspace, challenge: object, say: Callable[[str], None]) -> None:
    async def open_url(url: str) -> None:
        say(f"Log in to {server.name} in your browser. If none opens, go to {url}")
        _open_browser(url, workspace)

    asked = challenge if isinstance(challenge, oauth.Challenge) else None
    try:
        auth = _auth(server, workspace)
        if server.oauth.client_id:
            auth = _auth(server, workspace, (await auth.discover()).authorization_server.issuer)
        await oauth.authorize_in_browser(auth, asked, open_url=open_url)
    except oauth.PreRegistrationRequiredError as error:
        raise ServerError(
            f"{error.issuer} takes only clients that it knows. Register one there, and give the entry "
            f"of {server.name} its oauth.clientId and an oauth.callbackPort."
        ) from None
    except (oauth.OAuthError, ValueError) as error:
        raise ServerError(f"The login to {server.name} failed: {error}") from None


async def log_out(server: Server, workspace: Workspace) -> None:
    try:
        await (await stored_login(server, workspace)).delete_tokens()
    except (oauth.OAuthError, ValueError) as error:
        raise ServerError(f"The login to {server.name} cannot be removed: {error}") from None


def _auth(server: Server, workspace: Workspace, issuer: str | None = None) -> oauth.UserAuth:
    """The SDK ties a configured client to an issuer, which only discovery or an earlier login can name."""
    client_id, port = server.oauth.client_id, server.oauth.callback_port
    settings = oauth.ServerSettings(
        client=oauth.RegisteredClient(issuer=issuer, client_id=client_id) if issuer and client_id else None,
        scopes=server.oauth.scopes.split() if server.oauth.scopes else None,
        redirect_uri=f"http://localhost:{port}/callback" if port else None,  # as registered for Claude Code
        allow_fixed_redirect_uri=bool(port),
    )
    # The issuer is reached over https, even where the server is local, so that proxy is the one to use.
    secure = str(httpx2.URL(server.url).copy_with(scheme="https"))
    app = oauth.OAuthApp(
        "Clew",
        store=oauth.FileOAuthStore(make_private(workspace.clew_home / "mcp"), encryption_key=None),
        server_settings={server.url: settings},
        http_client_factory=lambda: http_client(secure, workspace.env),
    )
    return app.auth(server.url, user_id="local")


def _open_browser(url: str, workspace: Workspace) -> None:
    """Not by `webbrowser`, which would hand over the provider's key, and perhaps the terminal."""
    usual = "open" if sys.platform == "darwin" else "xdg-open"
    with suppress(OSError, ValueError):
        browser = subprocess.Popen(
            [*shlex.split(workspace.env.get("BROWSER") or usual), url],
            env=child_environment(workspace.env, workspace.cwd),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        Thread(target=browser.wait, daemon=True).start()
