"""Checks what a program gives `Agent`. It may not have been type-checked, and a slip must grant nothing."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import asdict

from clew.agent.options import Options
from clew.errors import ClewError
from clew.loop.gate import Answer
from clew.tools.base import Tool
from clew.workspace.flags import Flags

Asked = TypeVar("Asked")
Answered = TypeVar("Answered")

_CHOICES = ("once", "session", "always", "no", "denied")
_LISTS = ("tools", "skills", *(name for name, default in asdict(Flags()).items() if type(default) is tuple))


def checked(options: object) -> Options:
    if not isinstance(options, Options):
        raise ClewError(f"An agent's first argument is clew.Options(…), not {options!r:.60}.")
    if not Path(options.cwd).is_dir():
        raise ClewError(f"Options.cwd is {options.cwd}, which is not a folder.")
    for name in _LISTS:
        if isinstance(text := getattr(options.flags, name), str):  # each letter would be taken as a rule
            raise ClewError(f"Flags.{name} is a tuple of strings. Write ({text!r},).")
    return options


def as_tool(given: Callable[..., Any] | Tool[Any]) -> Tool[Any]:
    from clew.tools.function import FunctionTool

    return given if isinstance(given, Tool) else FunctionTool(given)


def known_answer(answer: Answer) -> Answer:
    if not (isinstance(answer, Answer) and answer.choice in _CHOICES):
        raise ClewError(f"`ask` gave {answer!r:.60}, not a clew.Answer of {', '.join(_CHOICES)}.")
    return answer


def one_at_a_time(
    ask: Callable[[Asked], Awaitable[Answered] | Answered] | None,
    lock: asyncio.Lock,
    check: Callable[[Answered], Answered] = lambda answer: answer,
) -> Callable[[Asked], Awaitable[Answered]] | None:
    """Subagents run side by side, but the user is asked one thing at a time."""
    if ask is None:
        return None

    async def ask_in_turn(question: Asked) -> Answered:
        async with lock:
            answer = ask(question)
            return check(await answer if inspect.isawaitable(answer) else answer)

    return ask_in_turn
