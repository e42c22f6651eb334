"""Where requests go, and what an error may say about it."""

from collections.abc import Mapping
from urllib.parse import urlsplit

import httpx2
from msgspec import Struct
from msgspec.structs import replace

from clew.providers.transport.key_helper import KeyHelper

_SHORTEST_SECRET = 8  # a shorter header value, such as "1", would be found all over a message
_LONGEST_QUOTE = 400


class Endpoint(Struct, frozen=True):
    url: str
    """The API's base, up to and including its version: `http://127.0.0.1:8080/v1`."""
    headers: Mapping[str, str] = {}
    """The key, and any that the user added. Every value is treated as a secret."""
    url_advice: str = "Check the URL, and that the server is running."
    key_advice: str = "Check the key."
    key_helper: KeyHelper | None = None
    model_advice: str = "Choose a model that it serves, with --model or /model."
    path_advice: str = ""
    """For a server that lacks this wire format."""

    def __repr__(self) -> str:
        return f"Endpoint({self.shown!r})"

    @property
    def shown(self) -> str:
        """The URL without a password or a query, either of which may be a key."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    def at(self, path: str) -> str:
        parts = urlsplit(self.url)
        return parts._replace(path=parts.path + path).geturl()

    def unversioned(self) -> "Endpoint":
        """Where the same server has its own API."""
        parts = urlsplit(self.url)
        return replace(self, url=parts._replace(path=parts.path.removesuffix("/v1")).geturl())

    def quote(self, text: str) -> str:
        """A server's words as one short sentence, with no key and no control character in it."""
        parts = urlsplit(self.url)
        values = [*self.headers.values(), parts.password or "", *parts.query.replace("&", "=").split("=")]
        values += self.key_helper.keys if self.key_helper else ()
        for secret in (value.removeprefix("Bearer ") for value in values):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "[key]")
        line = "".join(filter(str.isprintable, " ".join(text.split())))
        return (line[:_LONGEST_QUOTE].rstrip(".") or "no reason given") + "."


def is_web_address(address: str) -> bool:
    try:
        url = httpx2.URL(address)
        port = urlsplit(address).port  # checks its range, which httpx2 leaves to the socket
    except (httpx2.InvalidURL, ValueError):
        return False
    return url.scheme in ("http", "https") and bool(url.host) and port != 0 and " " not in address
