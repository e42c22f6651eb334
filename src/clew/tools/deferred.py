"""How the model learns of a deferred tool: by its name at first, and by its schema once it is needed."""

import math
import re
from collections.abc import Sequence
from typing import Any

import msgspec

from clew.engine.events import Section
from clew.engine.quoting import from_clew
from clew.tools.base import Tool

_NAME_WEIGHT = 3  # a word of the name says what a tool is for; one of the description may be an aside
_WEAK = 0.5  # of the best score: below it, a match shares a verb with the query and little else


def schema_text(tool: Tool[Any]) -> str:
    spec = tool.spec()
    schema = msgspec.json.encode(spec.schema).decode()
    return f"{spec.name}: {spec.description}\nIts input: {schema}"


def schema_section(tool: Tool[Any]) -> Section:
    return Section("schema", tool.name, from_clew(f"For ToolCall, {schema_text(tool)}"))


def ranked(query: str, tools: Sequence[Tool[Any]]) -> list[Tool[Any]]:
    """The good matches, best first. A rare word counts for more, and `+word` must be in the name."""
    needed = [word[1:].lower() for word in query.split() if word.startswith("+")]
    tools = [tool for tool in tools if all(word in tool.name.lower() for word in needed)]
    names = [_words(tool.name) for tool in tools]
    texts = [_words(tool.description) for tool in tools]
    scores = [0.0] * len(tools)
    for word in _words(query):
        weights = [
            _NAME_WEIGHT if word in name else int(word in text)
            for name, text in zip(names, texts, strict=True)
        ]
        rarity = math.log(1 + len(tools) / max(1, sum(map(bool, weights))))
        scores = [score + weight * rarity for score, weight in zip(scores, weights, strict=True)]
    least = max(scores, default=0) * _WEAK
    good = [at for at, score in enumerate(scores) if score >= least and (score or needed)]
    return [tools[at] for at in sorted(good, key=lambda at: (-scores[at], len(names[at])))]


def _words(text: str) -> set[str]:
    """Split as `getPullRequests` and `get_pull_requests` are read, and without the commonest endings."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", text).lower())
    return {re.sub(r"(?<=...)(ies|ing|es|ed|[sey])$", "", word) for word in words}
