"""StructuredOutput, for `--json-schema`: a turn may end only with a value that fits the schema.

The call is never forced, as providers refuse that beside reasoning, and it would rule out all other work. The
schema stands in the tool list, so no compaction can remove it.
"""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from jsonschema import Draft202012Validator, SchemaError, validators
from msgspec import Struct
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from clew.engine.events import Reply, ToolSpec, TurnEnded
from clew.engine.quoting import escape, one_line
from clew.errors import ClewError
from clew.permissions.access import Access, Harmless
from clew.providers.variables import whole_number
from clew.session.output import Output
from clew.tools.base import CallContext, Tool, ToolError
from clew.tools.mcp.schemas import Json, cleaned, is_portable
from clew.workspace.settings.file import read_flag
from clew.workspace.workspace import Workspace

if TYPE_CHECKING:
    from clew.loop.loop import Loop

_ATTEMPTS = 5  # as in Claude Code
_NAMED_FAULTS = 10
_WRAPPER = "value"
_REMINDER = "A program reads your answer, and only through StructuredOutput. Call it now, with your answer."


class OutputValue(Struct, frozen=True):
    value: Any


class StructuredOutputTool(Tool[OutputValue]):
    name = "StructuredOutput"
    description = brief = (
        "Give your final answer, which a program will read. Finish the work first, then call this once, "
        "by itself. It ends your turn, and no answer counts without it."
    )

    def __init__(self, typed: str, workspace: Workspace, loop: Callable[[], "Loop"]) -> None:
        schema = read_flag("--json-schema", typed, workspace.scopes.places)[1]
        self._validator, self._loop = _validator_for(schema), loop
        self._most = whole_number(workspace.env, "MAX_STRUCTURED_OUTPUT_RETRIES") or _ATTEMPTS
        shown = {"properties": {}, **cleaned(schema)}
        # A tool's input is an object with plain fields, so any other shape goes inside one.
        self._is_wrapped = shown.get("type") != "object" or not is_portable(self.name, shown)
        self._shown = _wrapped(cleaned(schema)) if self._is_wrapped else shown
        self.begin_turn()

    def begin_turn(self) -> None:
        self.value: Any = None
        self._filled_by: str | None = None
        self._misses = 0

    def is_filled_by(self, reply: Reply) -> bool:
        return any(call.id == self._filled_by for call in reply.calls)

    def ask_again(self) -> TurnEnded | None:
        """For an answer that came without the call. The ending, if no attempt is left."""
        if not (ended := self._missed("The model did not call StructuredOutput.")):
            self._loop().notices.tell(_REMINDER)
        return ended

    def spec(self, *, small: bool = False) -> ToolSpec:
        return ToolSpec(self.name, self.description, self._shown)

    def parse(self, arguments: Json) -> OutputValue:
        if self._is_wrapped and arguments.keys() != {_WRAPPER}:
            faults = [f"Give the answer as `{_WRAPPER}`, the only field."]
        else:
            value = arguments[_WRAPPER] if self._is_wrapped else arguments
            errors = list(self._validator.iter_errors(value))[:_NAMED_FAULTS]
            if not errors:
                return OutputValue(value)
            faults = [f"{error.json_path}: {one_line(error.message, 300)}" for error in errors]
        if ended := self._missed(f"The last was refused: {'; '.join(faults)}"):
            self._loop().concluded = ended
        raise ToolError(
            escape("\n".join(["It does not fit the schema. Correct it and call again.", *faults]))
        )

    def access(self, call: OutputValue, context: CallContext) -> Access:
        return Harmless(alone=True)

    async def run(self, call: OutputValue, context: CallContext) -> Output:
        self.value, self._filled_by = call.value, context.call_id
        self._loop().concluded = TurnEnded("completed")
        return Output("The answer is accepted.")

    @property
    def text(self) -> str:
        return json.dumps(self.value, ensure_ascii=False)

    def _missed(self, why: str) -> TurnEnded | None:
        self._misses += 1
        if self._misses < self._most:
            return None
        return TurnEnded(
            "no_structured_output", f"No answer fitted --json-schema in {self._most} attempts. {why}"
        )


def _validator_for(schema: Json) -> Any:
    kind = validators.validator_for(schema, Draft202012Validator)
    try:
        kind.check_schema(schema)
        root = Resource.from_contents(schema, DRAFT202012)
        _follow_references(root, Registry().resolver_with_root(root))
    except SchemaError as error:
        raise ClewError(f"--json-schema is not valid at {error.json_path}: {error.message}.") from None
    # With a registry of its own, the validator fetches nothing that a `$ref` names.
    return kind(schema, registry=Registry())


def _follow_references(resource: Resource[Any], resolver: Any) -> None:
    """Checks each `$ref` at the start. A broken one would otherwise show only when the work is done."""
    if isinstance(resource.contents, dict) and (reference := resource.contents.get("$ref")):
        try:
            resolver.lookup(reference)
        except Unresolvable:
            raise ClewError(f"--json-schema refers to {reference}, which is not inside it.") from None
    for each in resource.subresources():
        _follow_references(each, resolver.in_subresource(each))


def _wrapped(schema: Json) -> Json:
    shared: Json = {key: schema.pop(key) for key in ("$defs", "definitions") if key in schema}
    return {"type": "object", "properties": {_WRAPPER: schema}, "required": [_WRAPPER], **shared}
