"""What an editor sends, as far as Clew reads it. The protocol has unknown fields ignored."""

from typing import Any, Literal

from msgspec import Struct


class _Fields(Struct, frozen=True, rename="camel"):
    pass


class Annotations(_Fields, frozen=True):
    audience: list[str] | None = None


class Text(_Fields, frozen=True, tag="text"):
    text: str
    annotations: Annotations | None = None


class Image(_Fields, frozen=True, tag="image"):
    data: str


class Audio(_Fields, frozen=True, tag="audio"):
    pass


class Resource(_Fields, frozen=True):
    """With `text`, with a `blob` in base64, or with neither if it is only a link."""

    uri: str
    text: str | None = None
    blob: str | None = None
    mime_type: str | None = None


class Link(_Fields, frozen=True, tag="resource_link"):
    uri: str


class Embedded(_Fields, frozen=True, tag="resource"):
    resource: Resource


Block = Text | Image | Audio | Link | Embedded


class Initialize(_Fields, frozen=True):
    client_capabilities: dict[str, Any] | None = None


class Pair(_Fields, frozen=True):
    name: str
    value: str


class McpServer(_Fields, frozen=True):
    name: str
    type: Literal["stdio", "http", "sse"] = "stdio"
    command: str = ""
    args: list[str] | None = None
    env: list[Pair] | None = None
    url: str = ""
    headers: list[Pair] | None = None


class SystemPrompt(_Fields, frozen=True):
    mode: Literal["append", "override"]
    content: list[Text]


class Choice(_Fields, frozen=True):
    config_id: str
    value: str | bool


class Setup(_Fields, frozen=True):
    cwd: str
    session_id: str | None = None
    additional_directories: list[str] | None = None
    mcp_servers: list[McpServer] | None = None
    config_options: list[Choice] | None = None
    system_prompt: SystemPrompt | None = None


class ListSessions(_Fields, frozen=True):
    cwd: str | None = None
    cursor: str | None = None


class InSession(_Fields, frozen=True):
    session_id: str


class Prompt(InSession, frozen=True):
    prompt: list[Block]


class SetTitle(InSession, frozen=True):
    title: str


class SetMode(InSession, frozen=True):
    mode_id: str


class SetOption(Choice, frozen=True):
    session_id: str


class Outcome(_Fields, frozen=True):
    outcome: str
    option_id: str | None = None


class PermissionAnswer(_Fields, frozen=True):
    outcome: Outcome


class FormValues(_Fields, frozen=True):
    choice: str | list[str] | None = None
    other: str | None = None


class FormAnswer(_Fields, frozen=True):
    action: str
    content: FormValues | None = None


class FileText(_Fields, frozen=True):
    content: str
