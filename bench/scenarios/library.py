"""`clew.Context` in each form of history, at a usual length and at ten times that.

It runs no tools and draws nothing, so it has rows of its own and no column in the matrix.
"""

import gc
import sys
import time
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any

import clew
from bench.harness.corpus import Corpus
from bench.harness.report import Across
from bench.harness.runs import repeats
from support import histories

_STEPS = 200  # of 150 lines each, which fill a window of 200K tokens once or twice
_WINDOW = 200_000
_LAST_STEPS = 20
_FORMS = ("Anthropic", "OpenAI", "SDK objects")


def _step(form: str, number: int, output: str) -> list:
    api = "openai" if form == "OpenAI" else "anthropic"
    reply, *results = histories.step(api, f"call_{number}", output, text="Next.", path=f"module_{number}.py")
    if form == "SDK objects":
        from anthropic.types import TextBlock, ToolUseBlock

        text, use = reply["content"]
        reply["content"] = [TextBlock(**text), ToolUseBlock(**use)]
    return [reply, *results]


def _timed(function: Callable[[Any], Any], argument: object) -> tuple[float, Any]:
    began = time.perf_counter()
    result = function(argument)
    return (time.perf_counter() - began) * 1000, result


def _session(form: str, steps: int) -> dict[str, float]:
    corpus, history = Corpus(), [histories.user("Read all the modules.")]
    appending, rewriting = [], []
    with clew.Context(_WINDOW, lambda _: "A summary.") as context:
        for number in range(steps):
            history += _step(form, number, corpus.take(150))
            ms, fitted = _timed(context.fit, history)
            is_rewrite = any(change.kind in ("cleared", "compacted") for change in fitted.changes)
            (rewriting if is_rewrite else appending).append(ms)
        recalling = [_timed(context.recall, query)[0] for query in ("raise ValueError", "encoding", "self")]
    with clew.Context(_WINDOW, lambda _: "A summary.") as context:
        at_once, _ = _timed(context.fit, history)
    if not rewriting:
        sys.exit("The history was never rewritten.")
    return {
        f"fit, after {_STEPS} steps": median(appending[-_LAST_STEPS:]),
        "fit, at a rewrite": median(rewriting),
        "fit, given the whole history at once": at_once,
        "recall": median(recalling),
    }


def _typical(form: str, steps: int, quick: bool) -> dict[str, float]:
    sessions = [_session(form, steps) for _ in repeats(quick)]
    return {name: median(session[name] for session in sessions) for name in sessions[0]}


def library(quick: bool) -> Iterator[Across]:
    gc.enable()  # here Clew runs in this process, so its garbage is a part of its cost
    lengths = [_STEPS] if quick else [_STEPS, 10 * _STEPS]
    columns = {form: [_typical(form, steps, quick) for steps in lengths] for form in _FORMS}
    for name in columns["Anthropic"][0]:
        yield Across(name, {form: [each[name] for each in by_length] for form, by_length in columns.items()})
