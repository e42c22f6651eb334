"""The text of skills as the model reads it: the listing, and a body with its arguments filled in."""

import re
import shlex
from collections.abc import Mapping, Sequence

from msgspec import Struct

from clew.engine.quoting import escape

HEADING = "Skills. When one fits the task, load it with the Skill tool before you start:"
_LEFT_OUT = "No room here for the descriptions of: "
_PLACEHOLDER = (
    r"(?P<escape>\\?)\$(?:ARGUMENTS\[(?P<index>\d{1,9})\]|(?P<position>\d{1,9})(?!\w)|(?P<name>%s)(?!\w))"
    r"|\$\{(?P<variable>\w+)\}"
)
_SUBSTITUTION = r"(?m)(?<!\S)!`([^`]+)`|^[ \t]*```![ \t]*\n((?s:.*?))\n[ \t]*```[ \t]*$"


class Script(Struct, frozen=True):
    """A body, cut at its shell substitutions. Each command lies between two pieces of prose."""

    prose: list[str]
    commands: list[str]

    def text(self, outputs: Sequence[str] | None) -> str:
        """With None, the commands stay in their places."""
        if outputs is None:
            outputs = [f"```!\n{each}\n```" if "\n" in each else f"!`{each}`" for each in self.commands]
        return "".join(piece + output for piece, output in zip(self.prose, [*outputs, ""], strict=True))


def line(name: str, description: str) -> str:
    return escape(f"- {name}: {description}" if description else f"- {name}")


def over_budget(descriptions: Mapping[str, str], budget: int) -> list[str]:
    """The skills whose descriptions must give way, which the longest do first. Names always stay."""
    size = len(HEADING) + sum(len(line(*each)) + 1 for each in descriptions.items())
    left_out: list[str] = []
    for name in sorted(descriptions, key=lambda name: len(descriptions[name]), reverse=True):
        if size <= budget or not descriptions[name]:
            break
        size += len(", " if left_out else f"\n{_LEFT_OUT}") - len(f"\n- : {descriptions[name]}")
        left_out.append(name)
    return sorted(left_out)


def listing(descriptions: Mapping[str, str], left_out: Sequence[str]) -> str:
    bare = set(left_out)
    lines = [line(name, text) for name, text in descriptions.items() if name not in bare]
    return "\n".join([HEADING, *lines, *([_LEFT_OUT + ", ".join(left_out)] if left_out else [])])


def cut(body: str) -> Script:
    if "!`" not in body and "```!" not in body:
        return Script([body], [])
    parts = re.split(_SUBSTITUTION, body)
    return Script(parts[::3], [span or block for span, block in zip(parts[1::3], parts[2::3], strict=True)])


def fill(body: str, variables: Mapping[str, str], names: Sequence[str], arguments: str | None) -> Script:
    """Cut first and filled in one pass, so that no argument is expanded or run in its turn.

    With None, the placeholders of arguments stay as they are.
    """
    words = _words(arguments or "")
    named = {name: words[at] if at < len(words) else "" for at, name in enumerate(names)}
    named["ARGUMENTS"] = arguments or ""
    placed = False

    def substitute(found: re.Match[str]) -> str:
        nonlocal placed
        if found["variable"]:
            return variables.get(found["variable"], found[0])
        if found["escape"]:
            return found[0][1:]
        at = int(found["index"] or found["position"] or 0)
        if arguments is None or (not found["name"] and at >= len(words)):
            return found[0]
        placed = True
        return named[found["name"]] if found["name"] else words[at]

    pattern, written = _PLACEHOLDER % "|".join(map(re.escape, sorted(named, reverse=True))), cut(body)
    prose = [re.sub(pattern, substitute, piece) for piece in written.prose]
    commands = [re.sub(pattern, substitute, command) for command in written.commands]
    if arguments and not placed:
        prose[-1] += f"\n\nARGUMENTS: {arguments}"
    return Script(prose, commands)


def _words(arguments: str) -> list[str]:
    try:
        return shlex.split(arguments)
    except ValueError:  # an apostrophe in ordinary prose
        return arguments.split()
