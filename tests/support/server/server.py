"""The server: it checks a request, takes the next step of the script, bills it and streams it."""

import itertools
import json
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Collection
from dataclasses import replace
from types import ModuleType
from typing import Any, Literal, Self

from support.environment import DUMMY_KEY
from support.server import chat_api, images, messages_api, ollama_api, responses_api
from support.server.cache import Cache
from support.server.continuity import Conversations
from support.server.replies import Failure, HangUp, Reply, Wait, error, say, think
from support.server.request import Part, RejectionError, Request, Rule, Usage
from support.server.shapes import decoded, require
from support.server.signatures import Chain, check_signed_calls, check_tool_loop
from support.server.transport import Connection, Listener

Step = Reply | Failure | HangUp | str | Callable[[Request], "Step"]

_APIS = {api.PATH: api for api in (messages_api, chat_api, responses_api, ollama_api)}
_call_numbers = itertools.count(1)  # shared, so that a session can move from one server to another


def count_tokens(text: str) -> int:
    """Four ASCII characters to a token, and a token for each other character."""
    plain = len(text.encode("ascii", "ignore"))
    return -(-plain // 4) + len(text) - plain


class Server:
    """Its public attributes are switches, which a test may set at any time."""

    def __init__(self) -> None:
        self.responder: Step | None = None
        """Answers every request once the script is used up."""
        self.summariser: Step = say("Some work was done, and some may remain.")
        """Answers every request for a summary. Those take no step of the script."""
        self.reasoning = False
        """Every reply begins with reasoning."""
        self.window = 200_000
        self.window_includes_output = False
        """The prompt and `max_tokens` must fit together, as on vLLM."""
        self.overflow: Callable[[int, int], Failure] | None = None
        """Another wording for a request that is too long, given its tokens and the window."""
        self.truncates = False
        """A prompt that is too long is cut, and answered. Ollama's own API goes by the request."""
        self.cached_tokens: Literal["within", "apart", "unsaid"] = "within"
        """How they figure in the prompt's count. "unsaid": left out of it, and not reported."""
        self.dialect: Literal["", "openrouter", "gemini"] = ""
        """Whose way of signing reasoning Chat Completions has."""
        self.most_bytes = 32 * 2**20
        """Of a request's body. A gateway may take far less."""
        self.most_images = 100
        """0 is a model without vision."""
        self.tokenizer: Callable[[str], int] = count_tokens
        self.key: str | None = DUMMY_KEY
        """None asks for no key."""
        self.models: Collection[str] | None = None
        """None serves any."""
        self.extra_keys: Collection[str] = ()
        """Keys that a particular server takes beyond the standard ones."""
        self.supports_drop_block = True
        """False is a gateway that refuses `block_binding`."""
        self.strict_tool_loops = True
        self.reports_usage = True
        self.counts_unstreamed = True
        """A Chat request for one token and no stream gets its usage, whatever `reports_usage` says."""
        self.cache_minimum = 512
        self.pages: dict[str, Any] = {}
        """JSON by path, for discovery: `/props`, `/v1/models`. Or a function that gives it."""

        self.requests: list[Request] = []
        """Every request for a reply, rejected ones too, in the order of arrival."""
        self.counted: list[Request] = []
        """The requests for one token and no stream, which take no step of the script."""
        self.lookups: list[str] = []
        """The paths of all other requests."""

        self._steps: deque[Step] = deque()
        self._allowed: set[Rule] = set()
        self._allows_rewrites = False
        self._breaks: list[str] = []
        self._faults: list[str] = []
        self._conversations = Conversations()
        self._cache = Cache()
        self._reasoned_calls: dict[str, set[str]] = {}  # by model
        self._skipped = 0.0
        self._changed = threading.Condition()
        self._stopped = threading.Event()
        self._listener = Listener(self._answer)
        self.url = f"http://127.0.0.1:{self._listener.server_address[1]}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopped.set()
        self._listener.close()

    @property
    def variables(self) -> dict[str, str]:
        return {
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": DUMMY_KEY,
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": DUMMY_KEY,
            "OLLAMA_HOST": self.url,
            "OLLAMA_API_KEY": DUMMY_KEY,
        }

    def script(self, *steps: Step) -> None:
        """Add steps. Each answers one accepted request."""
        self._steps.extend(steps)

    @property
    def steps_left(self) -> int:
        return len(self._steps)

    @property
    def ordinary(self) -> list[Request]:
        return [request for request in self.requests if not request.rejection and not request.is_summary]

    @property
    def summaries(self) -> list[Request]:
        return [request for request in self.requests if not request.rejection and request.is_summary]

    @property
    def rejected(self) -> list[Request]:
        return [request for request in self.requests if request.rejection]

    @property
    def connections(self) -> int:
        return len(self._listener.connections)

    def wait_for(self, condition: int | Callable[[], object], timeout: float = 60) -> None:
        """Until that many requests have arrived, or an arrival makes the condition true."""
        met = condition if callable(condition) else lambda: len(self.requests) >= condition
        with self._changed:
            assert self._changed.wait_for(met, timeout), f"gave up after {len(self.requests)} requests"

    def advance(self, seconds: float) -> None:
        """Let time pass for the cache."""
        self._skipped += seconds

    def allow_rejections(self, rule: Rule, *more: Rule) -> None:
        self._allowed.update((rule, *more))

    def allow_rewrites(self) -> None:
        """The test changes history with no handoff or stub to show for it."""
        self._allows_rewrites = True

    def problems(self) -> list[str]:
        """All that went wrong without the test having declared it."""
        rejections = [
            f"request {number} was rejected ({rejection.rule}): {rejection}"
            for number, request in enumerate(self.requests)
            if (rejection := request.rejection) and rejection.rule not in self._allowed
        ]
        return self._faults + rejections + ([] if self._allows_rewrites else self._breaks)

    def _answer(self, method: str, request: Request, connection: Connection) -> None:
        api = _APIS.get(request.path)
        if not api or method != "POST":
            self.lookups.append(request.path)
            page = self.pages.get(request.path)
            page = page() if callable(page) else page
            found = error(404, "Not Found") if page is None else page
            _respond(connection, chat_api, found if isinstance(found, Failure) else error(200, body=found))
            return
        try:
            if api is chat_api and chat_api.asks_only_for_count(request):
                self._count(request, connection)
            else:
                self._serve(api, request, connection)
        except ConnectionError:
            raise
        except BaseException:  # pytest's own failures are not Exceptions
            self._faults.append(traceback.format_exc())
            _respond(connection, api, error(400, "The test's script failed"))

    def _serve(self, api: ModuleType, request: Request, connection: Connection) -> None:
        with self._changed:
            self._changed.notify_all()
            self.requests.append(request)
            try:
                chain, sizes = self._admit(api, request)
            except RejectionError as rejection:
                request.rejection = rejection
                step = error(rejection.status, rejection.message, code=rejection.code)
                if rejection.rule == "size" and self.overflow:
                    step = self.overflow(request.tokens, self.window)
            else:
                step = self._next_step(request)
        while callable(step):  # outside the lock, since it may wait for another request
            step = step(request)
        match step:
            case HangUp():
                connection.hang_up()
            case Failure():
                _respond(connection, api, step)
            case str() | Reply():
                reply = self._complete(api, request, say(step) if isinstance(step, str) else step, chain)
                request.usage = self._bill(api, request, sizes, reply)
                self._stream(api, request, reply, connection)
            case _:
                raise TypeError(f"{step!r} is not a step of a script")

    def _count(self, request: Request, connection: Connection) -> None:
        self.counted.append(request)
        _, sizes = self._admit(chat_api, request)
        usage = self._bill(chat_api, request, sizes, say("A"))
        body = chat_api.completion(request, usage if self.counts_unstreamed else None)
        _respond(connection, chat_api, error(200, body=body))

    def _admit(self, api: ModuleType, request: Request) -> tuple[Chain, list[int]]:
        if len(request.raw) > self.most_bytes:
            raise RejectionError("body", "Request exceeds the maximum allowed number of bytes.", 413)
        if self.key is not None and api.key_of(request) != self.key:
            raise api.bad_key()
        body, request.dialect = decoded(request), self.dialect if api is chat_api else ""
        request.parts = api.parse(request, self.extra_keys)
        require(body["stream"] or request in self.counted, "stream", "this server only streams")
        if self.models is not None and request.model not in self.models:
            raise api.unknown_model(request.model)
        images.check(request.images, self.most_images)

        chain = Chain(request.model)
        if api is messages_api:
            drop = messages_api.drops_stale_reasoning(request, self.supports_drop_block)
            request.dropped = chain.stale(request.parts, drop=drop)
        elif api is responses_api or request.dialect:
            chain.stale(request.parts, drop=False)
        if self.strict_tool_loops and (api is messages_api or request.dialect == "openrouter"):
            check_tool_loop(request.parts, self._reasoned_calls.get(request.model, ()))
        if request.dialect == "gemini":
            check_signed_calls(body["messages"])

        sizes = [self.tokenizer(part.text) + sum(map(images.tokens, part.images)) for part in request.read]
        request.tokens = sum(sizes)
        output = sum(body.get(f"max_{kind}tokens", 0) for kind in ("", "completion_", "output_"))
        needed = request.tokens + (output if self.window_includes_output else 0)
        window, truncates = self.window, self.truncates
        if api is ollama_api:
            window = min(window, body.get("options", {}).get("num_ctx", ollama_api.DEFAULT_WINDOW))
            truncates |= body.get("truncate", True)
        if needed > window and not truncates:
            raise api.too_long(needed, window)
        request.kept = window if request.tokens > window else None
        return chain, sizes

    def _next_step(self, request: Request) -> Step:
        number = len(self.requests) - 1
        if difference := self._conversations.follow(request):
            self._breaks.append(f"request {number} does not extend the one before it: {difference}")
        if request.is_summary:
            return self.summariser
        if self._steps:
            return self._steps.popleft()
        if self.responder is None:
            raise AssertionError(f"no step for request {number}, ending {request.parts[-1].text[-300:]!r}")
        return self.responder

    def _complete(self, api: ModuleType, request: Request, reply: Reply, chain: Chain) -> Reply:
        """Add what a script leaves out: reasoning, ids, signatures and the reason for stopping."""
        if self.reasoning and reply.parts and reply.parts[0].kind != "reasoning":
            reply = think("Let me consider the next step.") + reply
        parts: list[Part] = []
        for part in reply.parts:
            if (request.dialect, part.kind) == ("gemini", "reasoning"):
                part = replace(part, text="")  # only its signature is given out
            if part.kind == "call":
                part = replace(part, id=part.id or f"{api.ID_PREFIX}{next(_call_numbers):06}")
                if any(before.kind == "reasoning" for before in parts):
                    self._reasoned_calls.setdefault(request.model, set()).add(part.id)
            parts.append(chain.signed(part))
        usual = "tool_use" if any(part.kind == "call" for part in parts) else "end_turn"
        return replace(reply, parts=tuple(parts), stop=usual if reply.stop is None else reply.stop)

    def _bill(self, api: ModuleType, request: Request, sizes: list[int], reply: Reply) -> Usage:
        now = time.monotonic() + self._skipped
        with self._changed:
            if api is messages_api:
                usage = self._cache.bill_marked(request, sizes, now, self.cache_minimum)
            else:
                usage = self._cache.bill_automatic(request, sizes, now)
        if request.kept or self.cached_tokens == "unsaid":
            usage = Usage(request.kept or max(1, usage.prompt - usage.cache_read))
        output = sum(self.tokenizer(part.text) for part in reply.parts)
        return replace(usage, output=output, cache_apart=self.cached_tokens == "apart" and usage.input > 0)

    def _stream(self, api: ModuleType, request: Request, reply: Reply, connection: Connection) -> None:
        usage = request.usage if self.reports_usage and reply.reports_usage else None
        self._wait(reply.delay)
        connection.begin_stream("application/x-ndjson" if api is ollama_api else "text/event-stream")
        connection.add(api.content_events(request, reply, usage))
        if reply.stall:
            connection.flush()
            self._wait(reply.stall)
        match reply.interruption:
            case HangUp():
                connection.hang_up()
            case Failure() as failure:
                connection.add([api.error_event(failure.body or api.error_body(failure))])
            case None if reply.stop:
                connection.add(api.closing_events(request, reply.stop, usage))
        if isinstance(reply.afterwards, HangUp):
            connection.hang_up()
        elif reply.afterwards:
            connection.flush()
            self._wait(reply.afterwards)
        connection.end_stream()

    def _wait(self, wait: Wait) -> None:
        if isinstance(wait, threading.Event):
            while not (wait.wait(0.05) or self._stopped.is_set()):
                pass
        elif wait:
            self._stopped.wait(wait)


def _respond(connection: Connection, api: ModuleType, answer: Failure) -> None:
    body = api.error_body(answer) if answer.body is None else answer.body
    kind = "text/html" if isinstance(body, str | bytes) else "application/json"
    if not isinstance(body, bytes):
        body = (body if isinstance(body, str) else json.dumps(body)).encode()
    connection.respond(answer.status, {"content-type": kind, **answer.headers}, body)
