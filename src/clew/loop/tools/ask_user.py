"""AskUserQuestion, and how an answer to a tool's menu becomes the user's words.

What they type is theirs, verbatim. Of an option, only the choice is theirs: its label is quoted as such, and
all else that the model wrote stays with the question.
"""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, Struct, to_builtins

from clew.engine.events import Queued, ToolCall, TurnEnded
from clew.engine.progress import Note
from clew.engine.quoting import escape, one_line
from clew.loop.input.user_messages import why_blocked
from clew.loop.menus import Menu, Option, Picked
from clew.permissions.access import Access, Harmless
from clew.session.output import Output
from clew.tools.base import CallContext, Input, Tool, ToolError

if TYPE_CHECKING:
    from clew.loop.loop import Loop

_QUESTION_LENGTH = 400  # it is carried beside its answer in every handoff
_LABEL_LENGTH = 80


class AskingTool(Tool[Input]):
    def __init__(self, loop: Callable[[], "Loop"]) -> None:
        self._loop = loop

    def access(self, call: Input, context: CallContext) -> Access:
        return Harmless(alone=True)

    async def _show(self, menu: Menu) -> Picked:
        """A menu that is dismissed, or left empty, ends the turn."""
        loop = self._loop()
        assert loop.choose
        await loop.hooks.notification("elicitation_dialog", f"Clew is asking: {menu.question}")
        picked = await loop.choose(menu)
        if not picked or not (picked.positions or picked.text.strip()):
            loop.concluded = TurnEnded("interrupted", "You left the question unanswered.")
            raise ToolError("The user dismissed the question without an answer.")
        return picked

    async def _answer(self, asked: str, chosen: str, typed: str) -> list[str]:
        """Saves it. Typed words pass UserPromptSubmit hooks, and what those tell the model is returned."""
        journal, told = self._loop().session.journal, []
        if not typed.strip():
            typed = ""
        else:
            hooked = await self._loop().hooks.user_prompt_submit(typed)
            told = [f"From the user's hooks: {text}" for text in hooked.context]
            if blocked := why_blocked(hooked):
                journal.listener(Note(blocked))
                typed, told = "", ["A hook held back what the user typed."]
        if text := "\n".join(filter(None, [chosen, typed])):
            journal.record(Queued(text, one_line(asked, _QUESTION_LENGTH)))
        return told

    def _require_asking_allowed(self) -> None:
        if self._loop().session.state.mode == "dontAsk":
            raise ToolError("In dontAsk mode the user is asked nothing. Decide, and say what you assumed.")


class Offered(Struct, frozen=True):
    label: Annotated[str, Meta(pattern=r"\S", max_length=_LABEL_LENGTH, description="A few words")]
    description: Annotated[str, Meta(description="What choosing it would mean")] = ""


class Asked(Struct, frozen=True, rename="camel"):
    question: Annotated[str, Meta(pattern=r"\S", max_length=_QUESTION_LENGTH)]
    options: Annotated[tuple[Offered, ...], Meta(min_length=2, max_length=9)]
    header: Annotated[str, Meta(description="Its topic, in a word or two")] = ""
    multi_select: bool = False


class AskInput(Struct, frozen=True):
    questions: Annotated[tuple[Asked, ...], Meta(min_length=1, max_length=4, description="One to four")]


class AskUserQuestionTool(AskingTool[AskInput]):
    name = "AskUserQuestion"
    description = brief = (
        "Put a choice to the user and wait for the answer, when it is theirs to make and you cannot find it "
        "out. Give two to four options, the one you recommend first. They can always type their own answer."
    )
    input_type = AskInput

    async def run(self, call: AskInput, context: CallContext) -> Output:
        self._require_asking_allowed()
        told = ["The user's answers follow, in order."]
        for asked in call.questions:
            options = tuple(
                Option(one_line(one.label, _LABEL_LENGTH), one.description) for one in asked.options
            )
            picked = await self._show(
                Menu(
                    f"{asked.header}: {asked.question}" if asked.header else asked.question,
                    options,
                    several=asked.multi_select,
                    other="Something else",
                    call=ToolCall(context.call_id, self.name, to_builtins(call)),
                )
            )
            chosen = [options[at] for at in picked.positions]
            meanings = (f"({one.label}: {one.description})" for one in chosen if one.description)
            told += await self._answer(" ".join([asked.question, *meanings]), choice_of(chosen), picked.text)
        return Output(escape("\n".join(told)), "answered")


def choice_of(options: list[Option]) -> str:
    labels = ", ".join(json.dumps(option.label, ensure_ascii=False) for option in options)
    return escape(f"[Chose from the agent's options: {labels}]") if options else ""
