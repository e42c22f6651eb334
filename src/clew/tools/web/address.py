"""A URL in the one spelling that rules judge and that is then contacted."""

import ipaddress
import re

import httpx2

from clew.providers.transport.endpoint import is_web_address
from clew.tools.base import ToolError


def web_address(written: str) -> httpx2.URL:
    """Its host is in lower-case ASCII, with no dot at the end. Raises ToolError."""
    written = written.strip().replace(" ", "%20")
    if not is_web_address(written):
        raise ToolError("That is not a web address. Give a whole URL that begins with https:// or http://.")
    url = httpx2.URL(written)
    if url.userinfo:
        raise ToolError("The URL holds a user name or password, and WebFetch sends none. Leave them out.")
    try:
        return url.copy_with(host=_canonical(host_of(url)), fragment=None)
    except (ValueError, httpx2.InvalidURL):
        raise ToolError(f"{host_of(url)!r} is not a host name or an IP address in its usual form.") from None


def host_of(url: httpx2.URL) -> str:
    return url.raw_host.decode()


def _canonical(host: str) -> str:
    """Refuses what a resolver or a proxy might read as some other host, such as `0x7f.1` or `%61.com`."""
    host = host.lower().removesuffix(".")
    if not re.fullmatch(r"[\w:-]+(\.[\w-]+)*", host):
        raise ValueError(host)
    if ":" in host:
        address = ipaddress.IPv6Address(host)
        return str(address.ipv4_mapped or address)
    if re.fullmatch(r"\d+|0x[\da-f]*", host.rpartition(".")[2]):
        return str(ipaddress.IPv4Address(host))
    return host
