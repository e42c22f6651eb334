"""What every tool is, and what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import msgspec
from msgspec import Struct

from clew.engine.events import ToolSpec
from clew.engine.facts import FileChanged, FileSeen
from clew.engine.masking import Masker
from clew.permissions.access import Access
from clew.session.jobs import Jobs, Screen
from clew.session.output import Output
from clew.store.files import SessionFiles
from clew.tools.schema import schema_of
from clew.workspace.memory import Memory

Input = TypeVar("Input", bound=Struct)


class ToolError(Exception):
    """A call that cannot be carried out. The model reads the message, so it says what to do instead."""


class CallContext(Struct, frozen=True):
    cwd: Path
    """Where the shell was left. Relative paths start here."""
    start: Path
    """The directory that the session was started in."""
    env: Mapping[str, str]
    """Clew's own environment, with the settings' `env` applied. It holds the provider's key."""
    budget: int
    """How many tokens a paged result may hold."""
    count: Callable[[str], int]
    """The tokens in a text, by the session's calibrated estimate."""
    seen: Mapping[str, FileSeen]
    """The version of each file that the model last saw or wrote, by resolved path."""
    files: SessionFiles
    may_read: Callable[[Path], bool]
    """False for a file that a rule keeps from the model. A search must leave it out."""
    withholds: bool = True
    """False where `may_read` is True of every path, which a search of many files then need not ask."""
    memory: Memory | None = None
    """None if auto memory is off."""
    jobs: Jobs | None = None
    """None where nothing may run in the background."""
    call_id: str = ""
    screen: Screen | None = None
    """For output that comes after the call has returned, which its hooks have yet to see."""
    may_be_hidden: Callable[[], bool] = lambda: False
    """Whether a hook could replace this call's output, which the model must then not find in a file."""
    before_change: Callable[[FileChanged], object] = lambda _: None
    """Logs a change that is about to be made."""
    on_output: Callable[[str], None] | None = None
    """Shows the user the end of what a running call has printed. None if nobody watches."""

    @property
    def masker(self) -> Masker:
        """The session masks every result. A tool that cuts or spools text must mask it first."""
        return self.files.masker

    def locate(self, path: str) -> Path:
        """The absolute form of a path that the model gave. Links and `..` stay, for the rules to judge."""
        if path.partition("/")[0] == "~" and (home := self.env.get("HOME")):
            return Path(home + path[1:])
        return self.cwd / path

    def show(self, path: Path) -> str:
        """A path in the shortest form that the model can pass back."""
        return str(path.relative_to(self.cwd) if path.is_relative_to(self.cwd) else path)


class Tool(ABC, Generic[Input]):
    """Tools hold no state that a resume would lose: what they learn goes into the log, as facts."""

    name: str
    description: str
    brief: str
    """The description for a small model, which is also offered only the required fields."""
    input_type: type[Input]
    """A struct. Its fields are described to the model by `Annotated[..., Meta(description=...)]`."""
    unsupported: ClassVar[Mapping[str, str]] = {}
    """Fields that models know from other agents, each with what to do instead."""

    @property
    def fits_tool_list(self) -> bool:
        """False if a provider might refuse its spec, so that it can only be deferred."""
        return True

    def spec(self, *, small: bool = False) -> ToolSpec:
        schema = schema_of(self.input_type)
        if not small:
            return ToolSpec(self.name, self.description, schema)
        required = {name: schema["properties"][name] for name in schema["required"]}
        return ToolSpec(self.name, self.brief, schema | {"properties": required})

    def parse(self, arguments: dict[str, Any]) -> Input:
        """Raises ToolError, naming the field at fault. Takes "5" for 5, and null for a field left out."""
        fields = self.input_type.__struct_encode_fields__
        required = fields[: len(fields) - len(self.input_type.__struct_defaults__)]
        given = {}
        for name, value in arguments.items():
            if name in self.unsupported:
                if value and value != "false":
                    raise ToolError(f"{self.name} does not support `{name}`. {self.unsupported[name]}")
            elif name not in fields:
                raise ToolError(f"{self.name} has no field `{name}`. Its fields are: {', '.join(fields)}.")
            elif isinstance(value, str) and not _is_text(value):
                raise ToolError(f"`{name}` holds a NUL or a lone surrogate. Write it as an escape sequence.")
            elif name in required or value not in (None, ""):
                given[name] = value
        try:
            return msgspec.convert(given, self.input_type, strict=False)
        except msgspec.ValidationError as error:
            raise ToolError(f"Invalid input for {self.name}: {str(error).replace('`$.', '`')}.") from None

    @abstractmethod
    def access(self, call: Input, context: CallContext) -> Access: ...

    @abstractmethod
    async def run(self, call: Input, context: CallContext) -> Output:
        """Raises ToolError or OSError. When cancelled, it ends all that it started before it returns."""

    async def close(self) -> None:
        """End whatever calls have left running. The tool may be used again afterwards."""


def _is_text(value: str) -> bool:
    """JSON can carry what no path, command line or text file can."""
    try:
        return b"\0" not in value.encode()
    except UnicodeEncodeError:
        return False
