"""One page as text. No host is contacted but the one asked for, and it is sent no cookie or credential."""

import re

import httpx2
from msgspec import Struct

from clew.engine.masking import Masker
from clew.engine.quoting import one_line
from clew.providers.errors import ProviderError
from clew.providers.transport.client import open_client
from clew.providers.transport.endpoint import Endpoint
from clew.system.threads import in_thread
from clew.tools.base import CallContext, ToolError
from clew.tools.files.contents import is_binary
from clew.tools.web.address import host_of, web_address
from clew.version import VERSION

LARGEST_MB = 5  # after decompression. That much dense HTML already takes seconds to convert
_REDIRECTS = 10
_QUOTED = 500  # characters of a refusal, which often says what would work
_HEADERS = {
    "user-agent": f"clew/{VERSION}",
    "accept": "text/markdown, text/html;q=0.9, */*;q=0.8",  # many documentation sites can send Markdown
    "accept-encoding": "gzip, deflate",
}
_HTML = ("text/html", "application/xhtml+xml")
# A file of source code is often served with no type, or as a stream of octets.
_TEXT = r"|text/.*|application/(.*\b(json\w*|ndjson|xml|yaml|toml|javascript|sh|sql)|octet-stream)"


class Page(Struct, frozen=True):
    url: str
    """Where it was found, after any redirects."""
    text: str
    is_whole: bool


class Moved(Struct, frozen=True):
    """A redirect that the permission for the first address does not cover."""

    url: str


async def download(url: httpx2.URL, context: CallContext) -> Page | Moved:
    """Raises ToolError. The caller limits the time."""
    for _ in range(_REDIRECTS + 1):
        answer = await _get(url, context)
        if isinstance(answer, Page):
            return answer
        try:
            target = web_address(answer.url)
        except ToolError as error:
            raise ToolError(f"{url} redirects to an address that cannot be fetched. {error}") from None
        if not _is_same_site(url, target):
            return Moved(str(target))
        url = target
    raise ToolError(f"{url} redirects more than {_REDIRECTS} times. It may need cookies, which are not kept.")


def _is_same_site(url: httpx2.URL, target: httpx2.URL) -> bool:
    """Another port is another service, unless the step is the usual one from http to https."""
    upgrade = (url.scheme, url.port, target.scheme, target.port) == ("http", None, "https", None)
    unchanged = (url.scheme, url.port) == (target.scheme, target.port)
    return host_of(url) == host_of(target) and (unchanged or upgrade)


async def _get(url: httpx2.URL, context: CallContext) -> Page | Moved:
    # A request that the client did not build has none of its headers, and no time limit of its own.
    request = httpx2.Request("GET", url, headers=_HEADERS, extensions={"timeout": {}})
    try:
        async with open_client(Endpoint(str(url)), context.env) as client:
            response = await client.send(request, stream=True)
            try:
                if response.next_request:
                    return Moved(str(response.next_request.url))
                return await _page(response, context.masker)
            finally:
                await response.aclose()
    except (httpx2.HTTPError, httpx2.InvalidURL, ProviderError) as error:
        cause = one_line(str(error), _QUOTED) or type(error).__name__
        advice = " To trust it, the user can set SSL_CERT_FILE." if "CERTIFICATE_VERIFY" in cause else ""
        raise ToolError(f"Cannot fetch {url}: {cause}{advice}") from None


async def _page(response: httpx2.Response, masker: Masker) -> Page:
    kind = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    text, is_whole = None, False
    if re.fullmatch(_TEXT, kind):
        body, is_whole = await _body(response, masker)
        text = await _as_text(body, kind, response)
    if not response.is_success:
        said = f" It says: {one_line(masker.mask(text), _QUOTED)}" if text else ""
        raise ToolError(f"{response.url} answered HTTP {response.status_code}.{said}")
    if text is None:
        raise ToolError(
            f"{response.url} is {one_line(kind, 100) or 'binary'}, and WebFetch reads only HTML and text. "
            "Download it with Bash. Read can then show an image or a PDF."
        )
    return Page(str(response.url), masker.mask(text), is_whole)


async def _body(response: httpx2.Response, masker: Masker) -> tuple[bytes, bool]:
    body, limit = bytearray(), LARGEST_MB << 20
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > limit + masker.reach:
            return masker.part(bytes(body), 0, limit), False
    return masker.mask_bytes(bytes(body)), True


async def _as_text(body: bytes, kind: str, response: httpx2.Response) -> str | None:
    if kind in _HTML:
        from clew.tools.web.markdown import to_markdown

        url, charset = str(response.url), response.charset_encoding
        return await in_thread(lambda stop: to_markdown(body, charset, url, stop))
    if not response.charset_encoding and is_binary(body):
        return None
    return body.decode(response.encoding or "utf-8", "replace").removeprefix("\ufeff")
