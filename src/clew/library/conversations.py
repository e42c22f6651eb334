"""A context for each conversation, since a framework's agent is built once and serves many."""

from collections.abc import Hashable, Sequence
from functools import partial
from threading import Lock
from typing import Any

from clew.library.arguments import check_settings
from clew.library.context import BusyError, Context
from clew.library.fitted import Fitted
from clew.library.host import Summarize

_KEPT = 64  # each holds a file open. An older one is rebuilt from its history when it is next needed


class Conversations:
    def __init__(
        self, kind: type[Context], window: int, summarize: Summarize | None, max_tokens: int
    ) -> None:
        check_settings(window, summarize, max_tokens)
        self._new = partial(kind, window, summarize, max_tokens=max_tokens)
        self._latest: dict[Hashable, Context] = {}
        self._lock = Lock()

    def context(self, key: Hashable, *, afresh: bool = False) -> Context:
        with self._lock:
            known = self._latest.pop(key, None)
            context = self._latest[key] = known if known and not afresh else self._new()
            if len(self._latest) > _KEPT:
                del self._latest[next(iter(self._latest))]
            return context

    def fit(self, key: Hashable, history: Sequence[Any], **request: Any) -> Fitted:
        try:
            return self.context(key).fit(history, **request)
        except BusyError:  # two runs have forked from one history
            return self.context(key, afresh=True).fit(history, **request)

    async def afit(self, key: Hashable, history: Sequence[Any], **request: Any) -> Fitted:
        try:
            return await self.context(key).afit(history, **request)
        except BusyError:
            return await self.context(key, afresh=True).afit(history, **request)
