"""A Python function as a tool. Its signature is the schema, and its docstring the description."""

import asyncio
import inspect
import json
import re
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from pathlib import PurePath
from typing import Any, get_type_hints

import msgspec
from msgspec import Struct

from clew.engine.events import ToolSpec
from clew.errors import ClewError
from clew.permissions.access import Access, ReachesOut
from clew.session.output import Output
from clew.tools.base import CallContext, Tool, ToolError


class FunctionTool(Tool[Struct]):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self.name = getattr(function, "__name__", repr(function))
        self.description = self.brief = inspect.getdoc(function) or ""
        if not re.fullmatch(r"[A-Za-z]\w{0,63}", self.name, re.ASCII):
            raise ClewError(f"{self.name} cannot be a tool's name. Use a function that is defined with def.")
        if not self.description:
            raise ClewError(f"The tool {self.name} needs a docstring, which tells the model what it is for.")
        definitions: dict[str, Any] = {}
        try:
            self.input_type = _input_type(function, self.name)
            hook = partial(_schema_of, definitions=definitions)
            definitions |= msgspec.json.schema_components([self.input_type], schema_hook=hook)[1]
        except (TypeError, NameError) as error:
            raise ClewError(f"The parameters of the tool {self.name} have no JSON form: {error}") from None
        own = definitions.pop(self.input_type.__name__)
        self._schema = {key: own[key] for key in ("type", "properties", "required")}
        self._schema |= {"$defs": definitions} if definitions else {}

    def spec(self, *, small: bool = False) -> ToolSpec:
        return ToolSpec(self.name, self.description, self._schema)

    def parse(self, arguments: dict[str, Any]) -> Struct:
        try:
            return msgspec.convert(arguments, self.input_type, strict=False, dec_hook=_parsed)
        except msgspec.ValidationError as error:
            raise ToolError(f"Invalid input for {self.name}: {error}.") from None

    def access(self, call: Struct, context: CallContext) -> Access:
        """It may do anything, so neither plan mode nor a subagent that only reads may run it unasked."""
        return ReachesOut()

    async def run(self, call: Struct, context: CallContext) -> Output:
        def begin() -> Any:
            """In a thread, where a plain function or a generator runs to its end."""
            try:
                value = self._function(**msgspec.structs.asdict(call))
                return list(value) if isinstance(value, Iterator) else value
            except StopIteration as error:  # no future can carry one
                raise RuntimeError("StopIteration") from error

        try:
            value = await asyncio.to_thread(begin)
            if inspect.isawaitable(value):
                value = await value
        except SystemExit as error:  # as argparse raises for a bad argument
            raise ToolError(f"{self.name} exited with {error.code!r}.") from None
        if not isinstance(value, str):
            plain = msgspec.to_builtins(value, enc_hook=_plain, str_keys=True)
            value = json.dumps(plain, ensure_ascii=False, separators=(",", ":"))
        return Output(value)


def _schema_of(kind: Any, definitions: dict[str, Any]) -> dict[str, Any]:
    """Paths and pydantic's models, which msgspec does not know."""
    if hasattr(kind, "model_json_schema"):
        schema: dict[str, Any] = kind.model_json_schema()
        definitions |= schema.pop("$defs", {})
        return schema
    if issubclass(kind, PurePath):
        return {"type": "string"}
    raise NotImplementedError


def _parsed(kind: Any, value: Any) -> Any:
    return getattr(kind, "model_validate", kind)(value)


def _plain(value: Any) -> Any:
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)


def _input_type(function: Callable[..., Any], name: str) -> type[Struct]:
    hints, fields = get_type_hints(function, include_extras=True), list[Any]()
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"{parameter.name} cannot be passed by name.")
        default = msgspec.NODEFAULT if parameter.default is parameter.empty else parameter.default
        if isinstance(default, Struct | list | dict | set):
            default = msgspec.field(default_factory=partial(deepcopy, default))
        fields.append((parameter.name, hints.get(parameter.name, Any), default))
    return msgspec.defstruct(f"{name}_input", fields, kw_only=True, forbid_unknown_fields=True)
