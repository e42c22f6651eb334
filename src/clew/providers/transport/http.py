"""A model behind HTTP, in any wire format. Whatever goes wrong leaves here as a ProviderError."""

import asyncio
import re
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from functools import partial

import httpx2
from msgspec.structs import replace

from clew.engine.events import Reply, Usage
from clew.engine.request import Request
from clew.engine.size.limits import Capacity
from clew.providers.errors import (
    ContextOverflowError,
    OutputLimitError,
    ProviderError,
    UnavailableError,
    UnreachableError,
)
from clew.providers.learnt import LearntWindow
from clew.providers.model import Report
from clew.providers.price import Price
from clew.providers.transport.classify import classify
from clew.providers.transport.client import open_client
from clew.providers.transport.endpoint import Endpoint
from clew.providers.transport.retries import retry
from clew.providers.variables import whole_number
from clew.wire.assembly import without_cut_call
from clew.wire.protocol import Body, BrokenStreamError, ErrorEventError, Wire

_RETRIES = 10  # Claude Code's default for CLAUDE_CODE_MAX_RETRIES
_LARGEST_EVENT = 32 * 2**20  # some servers send a whole reply as one event
_LINGER = 0.5  # seconds for the body to end once the reply has, which is about what a new connection costs
_EVENTS, _LINES = "event-stream", "ndjson"
_NO_SUMMARIES = r"reasoning[. ]summar"  # OpenAI gives them only to an organisation that it has verified


class _Upload:
    """Sends a body piece by piece, and again for each retry."""

    def __init__(self, body: Body) -> None:
        self._body = body
        self.headers = {"content-length": str(sum(map(len, body)))}  # some servers take no chunked request

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for piece in self._body:
            yield piece


class HttpModel:
    def __init__(
        self,
        wire: Wire,
        endpoint: Endpoint,
        capacity: Capacity,
        env: Mapping[str, str],
        *,
        price: Price | None = None,
        small: bool = False,
        learnt: LearntWindow | None = None,
        client: httpx2.AsyncClient | None = None,
        has_fallback: bool = False,
    ) -> None:
        """`learnt` keeps each smaller window that an overflow states. A `client` is closed with the model."""
        self.capacity = capacity
        self.small = small
        self._wire = wire
        self._endpoint = endpoint
        self._price = price
        self._learnt = learnt
        self._has_fallback = has_fallback
        retries = whole_number(env, "CLAUDE_CODE_MAX_RETRIES", least=0)
        self._retries = _RETRIES if retries is None else retries
        self._client = client or open_client(endpoint, env, identified=True)
        self._url = httpx2.URL(endpoint.at(wire.path))
        self._has_answered = False
        self._most_output: int | None = None
        """The model's own limit on a reply, once an error has stated it."""

    async def reply(self, request: Request, report: Report, *, patience: float | None = None) -> Reply:
        while True:
            wire = self._wire
            if self._most_output and self._most_output < request.max_tokens:
                request = replace(request, max_tokens=self._most_output)
            try:
                return await self._retried(request, report, patience)
            except OutputLimitError as error:
                if error.most >= request.max_tokens:
                    raise
                self._most_output = error.most
            except ProviderError as error:
                if not (plainer := _without_refused_summaries(wire, error)):
                    raise
                self._wire = plainer

    async def count(self, request: Request) -> Usage | None:
        """The server's count of a prompt, asked for with no stream. None if it has none to give.

        Only Chat Completions needs this: in the other formats, a stream must report its usage.
        """
        from clew.wire.chat import ChatWire
        from clew.wire.chat_stream import chat_usage

        if not isinstance(self._wire, ChatWire):
            return None
        upload = _Upload(self._wire.encode_for_count(request))
        try:
            response = await self._client.post(self._url, content=upload, headers=upload.headers)
        except (httpx2.RequestError, ssl.SSLError) as error:
            raise self._lost(error) from None
        if response.is_error:
            failure = classify(response.status_code, response.text, response.headers, self._endpoint)
            if isinstance(failure, UnavailableError):
                raise failure
        with suppress(ValueError, RecursionError):
            match response.json():
                case {"usage": usage}:
                    return chat_usage(usage)
        return None

    def cost(self, usage: Usage) -> float | None:
        return self._price.of(usage) if self._price else None

    async def close(self) -> None:
        await self._client.aclose()

    async def _retried(self, request: Request, report: Report, patience: float | None) -> Reply:
        send = partial(self._send, request, _Upload(self._wire.encode(request)), report)
        try:
            return await send(None)
        except UnavailableError as failure:
            return await retry(
                send,
                failure,
                report,
                retries=self._retries,
                patience=patience,
                has_fallback=self._has_fallback,
            )

    async def _send(self, request: Request, upload: _Upload, report: Report, deadline: float | None) -> Reply:
        headers, endpoint = {**self._wire.headers(request), **upload.headers}, self._endpoint
        try:
            async with (
                asyncio.timeout_at(deadline) as waiting,
                self._client.stream("POST", self._url, content=upload, headers=headers) as response,
            ):
                self._has_answered = True
                kind = response.headers.get("content-type", "")
                if not response.is_success or not (_EVENTS in kind or _LINES in kind):
                    await response.aread()
                    raise classify(
                        response.status_code, response.text, response.headers, endpoint, request.messages
                    )
                waiting.reschedule(None)
                return await self._read(request, response, report)
        except ContextOverflowError as error:
            if self._learnt and error.window and error.window < self.capacity.window:
                self._learnt.learn(error.window)
            raise
        except (httpx2.RequestError, ssl.SSLError, BrokenStreamError, TimeoutError) as error:
            # The cause is left off, as it may quote a header.
            raise self._lost(error) from None

    async def _read(self, request: Request, response: httpx2.Response, report: Report) -> Reply:
        assembler = self._wire.assembler()
        stream = (_lines if _LINES in response.headers["content-type"] else _events)(response)
        try:
            async for data in stream:
                for delta in assembler.feed(data) if data.strip() else ():
                    report(delta)
                if assembler.is_over:
                    break
        except ErrorEventError as error:
            raise classify(None, str(error), response.headers, self._endpoint, request.messages) from None
        # The connection can be used again only if the body is read to its end. The reply is whole without.
        with suppress(httpx2.RequestError, ssl.SSLError, TimeoutError):
            async with asyncio.timeout(_LINGER):
                async for _ in stream:
                    pass
        reply = assembler.finish()
        # vLLM, for one, calls any reply with a call in it complete, so only the count shows a cut.
        if reply.stop == "end" and reply.usage and reply.usage.output == request.max_tokens:
            return without_cut_call(replace(reply, stop="length"))
        return reply

    def _lost(self, error: Exception) -> UnavailableError:
        """Says why no whole answer came, and what to do about it."""
        endpoint = self._endpoint
        cause = endpoint.quote(str(error) or type(error).__name__)
        if "CERTIFICATE_REQUIRED" in cause:
            advice = "Set CLAUDE_CODE_CLIENT_CERT and CLAUDE_CODE_CLIENT_KEY."
            return UnreachableError(f"{endpoint.shown} needs a client certificate. {advice}")
        if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
            kind = UnavailableError if self._has_answered else UnreachableError
            advice = endpoint.url_advice
            if "CERTIFICATE_VERIFY_FAILED" in cause:
                advice = "To trust it, name its authority's file in NODE_EXTRA_CA_CERTS or SSL_CERT_FILE."
            elif isinstance(error, httpx2.ProxyError):
                advice = (
                    "That is the proxy's answer: check HTTPS_PROXY, and any user name and password in it."
                )
            return kind(f"Cannot connect to {endpoint.shown}: {cause} {advice}")
        if isinstance(error, httpx2.TimeoutException):
            return UnavailableError(f"{endpoint.shown} fell silent. If it is slow, raise API_TIMEOUT_MS.")
        if isinstance(error, TimeoutError):
            return UnavailableError(f"{endpoint.shown} did not answer a retry in time. Try again later.")
        return UnavailableError(f"The reply from {endpoint.shown} broke off: {cause} Try again later.")


def _without_refused_summaries(wire: Wire, error: ProviderError) -> Wire | None:
    from clew.wire.responses import ResponsesWire

    if isinstance(wire, ResponsesWire) and re.search(_NO_SUMMARIES, str(error)):
        return wire.without_summaries()
    return None


async def _events(response: httpx2.Response) -> AsyncIterator[str]:
    async for event in httpx2.EventSource(response, _LARGEST_EVENT):
        yield event.data


async def _lines(response: httpx2.Response) -> AsyncIterator[str]:
    """The client's own reader also splits at characters, such as U+0085, that JSON may hold as they are."""
    rest = b""
    async for piece in response.aiter_bytes():
        *lines, rest = (rest + piece).split(b"\n")
        if len(rest) > _LARGEST_EVENT:
            raise BrokenStreamError("a line had no end")
        for line in lines:
            yield line.decode(errors="replace")
    yield rest.decode(errors="replace")
