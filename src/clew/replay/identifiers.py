"""The measure of loss: when a call names something that came up earlier, was it still in view?

An identifier is a file's name, or a camelCase or snake_case word of six or more characters.
The engine has a notion of its own, in `engine/handoff/names.py`. A change there must not move this yardstick.
"""

import re

from clew.engine.events import Message, Reply, ToolCall
from clew.engine.quoting import strings_in

_SUFFIXES = (
    "c|cc|cfg|cjs|cpp|cs|css|csv|go|h|hpp|html|ini|ipynb|java|js|json|jsonc|jsonl|jsx|kt|lock|log|md|mdx|mjs|mod|"
    "php|proto|py|pyi|rb|rs|scss|sh|sql|svelte|svg|swift|toml|ts|tsx|txt|vue|xml|yaml|yml"
)
_FILE = re.compile(rf"[\w.-]*\w\.(?:{_SUFFIXES})(?![\w-]|\.\w)")
_SYMBOL = re.compile(r"[A-Za-z_]\w{5,}")
_COMPOUND = re.compile(r"[a-z][A-Z]|[A-Za-z0-9]_+[A-Za-z0-9]")
_RUN = re.compile(r"[\w.-]{4,200}", re.ASCII)
_ESCAPE = re.compile(r"\\[nrt]")


def identifiers(text: str) -> set[str]:
    found = set()
    for run in set(_RUN.findall(_ESCAPE.sub(" ", text))):
        if run.isalpha() and (run.islower() or run.istitle()):
            continue  # most words are plain
        if file := _FILE.match(run):
            found.add(file[0])
        found.update(word for word in _SYMBOL.findall(run) if _COMPOUND.search(word))
    return found


def used_by(call: ToolCall) -> set[str]:
    return identifiers("\n".join(strings_in(call.input)))


def held_by(message: Message) -> set[str]:
    calls = message.calls if isinstance(message, Reply) else ()
    return identifiers(message.text).union(*map(used_by, calls))
