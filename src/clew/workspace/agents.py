"""Subagent definitions, found and checked. What one would run or allow waits for trust."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from clew.workspace import fields
from clew.workspace.findings import Findings
from clew.workspace.flags import Flags
from clew.workspace.markdown import Entry, Frontmatter
from clew.workspace.places import Places
from clew.workspace.reader import Document, Found, Reader
from clew.workspace.settings.file import SettingsError, read_flag
from clew.workspace.settings.hooks import GuardError, Hook
from clew.workspace.settings.scopes import Scopes
from clew.workspace.settings.trust import Consent, about_hook

_KEYS = frozenset(
    {
        "name",
        "description",
        "tools",
        "allowed-tools",
        "disallowedTools",
        "model",
        "permissionMode",
        "maxTurns",
    }
    | {"effort", "color", "background", "skills", "mcpServers", "hooks", "memory", "isolation"}
    | {"initialPrompt", "omitClaudeMd", "experimental"}
)
_MODES = ("default", "manual", "acceptEdits", "plan", "auto", "dontAsk", "bypassPermissions")
_RENAMED = {
    "Task": "Agent",
    "MultiEdit": "Edit",
    "LS": "Glob",
    "NotebookRead": "Read",
    "SlashCommand": "Skill",
    "BashOutput": "TaskOutput",
    "KillBash": "TaskStop",
    "KillShell": "TaskStop",
    "TodoRead": "TaskList TaskGet",
    "TodoWrite": "TaskCreate TaskUpdate TaskList TaskGet",
}


class AgentDefinition(Struct, frozen=True):
    name: str
    description: str
    prompt: str = ""
    """Empty: Clew's own system prompt."""
    path: Path = Path()
    tools: tuple[str, ...] | None = None
    """None: all of its parent's."""
    disallowed_tools: tuple[str, ...] = ()
    model: str | None = None
    """`inherit` outranks CLAUDE_CODE_SUBAGENT_MODEL, which None does not."""
    effort: str | None = None
    cache_ttl: str | None = None
    permission_mode: str | None = None
    max_turns: int | None = None
    skills: tuple[str, ...] = ()
    mcp_servers: tuple[object, ...] = ()
    """Each is a name, or `{name: entry}`."""
    hooks: tuple[Hook, ...] = ()
    memory: str | None = None
    isolation: str | None = None
    background: bool = False
    omit_claude_md: bool = False
    initial_prompt: str = ""
    color: str = ""
    read_only: bool = False
    forks: bool = False
    withholds_guard: bool = False
    """A PreToolUse hook of its own waits for trust."""


def find_agents(places: Places, scopes: Scopes, reader: Reader, flags: Flags) -> list[AgentDefinition]:
    """For one name the order is managed, --agents, project (nearest first), user.

    A plugin's are `plugin:name`.
    """
    homes: list[tuple[Path, Path | None]] = []
    for folder in reversed(places.chain[len(places.root.parents) :]):
        if flags.discovers("project") and (config := places.project_config(folder)):
            homes.append((config, places.boundary(folder)))
    if flags.discovers("user"):
        homes.append((places.config, None))
    agents = [*_in(places.managed / ".claude/agents", None, reader, {})]
    agents += _usable(_typed(flags.agents, places), reader, {}) if flags.agents else ()
    for config, boundary in homes:
        written = _in(config / "agents", boundary, reader, {})
        agents += (_gated(agent, scopes.consent) if boundary else agent for agent in written)
    for plugin in scopes.plugins():
        theirs = (agent for place in plugin.agents for agent in _in(place, None, reader, plugin.variables))
        agents += [replace(agent, name=f"{plugin.name}:{agent.name}") for agent in theirs]
    found: dict[str, AgentDefinition] = {}
    for agent in agents:
        if (winner := found.setdefault(agent.name, agent)) is not agent:
            reader.findings.warn(agent.path, f"not loaded, as {winner.path} has the same name.")
    return list(found.values())


def todays_names(tool: str) -> list[str]:
    return _RENAMED.get(tool, tool).split()


def names_vendor(model: str) -> bool:
    """Whether it may lead to another provider than the session's."""
    return "/" in model or model == "local"


def _typed(text: str, places: Places) -> Iterator[Document]:
    """JSON is YAML, so each is read as the file that would say the same."""
    source, written = read_flag("--agents", text, places)
    for name, keys in written.items():
        if not isinstance(keys, dict):
            raise SettingsError(source, f'write {name} as an object with a "description" and a "prompt".')
        prompt = keys.pop("prompt", None) or ""
        entries = (
            Entry(key, json.dumps(value, ensure_ascii=False)) for key, value in {**keys, "name": name}.items()
        )
        yield Document(Path(source), "", "", Frontmatter.of(entries), str(prompt))


def _in(
    place: Path, boundary: Path | None, reader: Reader, variables: Mapping[str, str]
) -> Iterator[AgentDefinition]:
    files: list[Path | Found] = (
        [place] if place.suffix == ".md" else [*reader.markdown_under(place, boundary)]
    )
    documents = (reader.read(file, boundary) for file in files)
    return _usable((each for each in documents if each and each.is_loaded), reader, variables)


def _usable(
    documents: Iterable[Document], reader: Reader, variables: Mapping[str, str]
) -> Iterator[AgentDefinition]:
    for document in documents:
        reader.check_frontmatter(document, _KEYS)
        try:
            agent = _define(document, reader.findings, variables)
        except _UnusableError as error:
            key, problem = error.args
            reader.findings.warn(document.at_key(key), f"not loaded, as {problem}")
        except GuardError as error:
            reader.findings.report(f"{error} The agent is not loaded.")
        else:
            yield agent


class _UnusableError(Exception):
    """Its arguments are the key at fault, and what is wrong."""


def _define(document: Document, findings: Findings, variables: Mapping[str, str]) -> AgentDefinition:
    frontmatter = document.frontmatter
    if not frontmatter.text("description"):
        raise _UnusableError("description", "an agent needs a description in its frontmatter.")
    if not (name := frontmatter.text("name")):
        name = document.path.stem
        findings.warn(document.at_key("name"), f"it has no name, so it is called {name}, after its file.")
    if ":" in name or name.startswith("-"):
        raise _UnusableError("name", "a name may not hold a colon or start with a hyphen.")
    if (turns := frontmatter.text("maxTurns")) and not re.fullmatch("[1-9][0-9]{0,8}", turns):
        findings.warn(document.at_key("maxTurns"), f'maxTurns "{turns}" is ignored. Write a number above 0.')
        turns = ""
    # A skill's key is often written here, and to ignore it would give the agent every tool.
    tools = _tools(document, "tools") or _tools(document, "allowed-tools")
    return AgentDefinition(
        name=name,
        description=frontmatter.text("description"),
        prompt=document.body.strip(),
        path=document.path,
        tools=None if tools == ("*",) or not (tools or frontmatter.text("tools")) else tools,
        disallowed_tools=_tools(document, "disallowedTools"),
        model=frontmatter.text("model") or None,
        effort=fields.effort(document, findings),
        cache_ttl=_cache_ttl(document, findings),
        permission_mode=_restraint(document, "permissionMode", _MODES),
        max_turns=int(turns) if turns else None,
        skills=frontmatter.items("skills"),
        mcp_servers=_servers(document, findings),
        hooks=fields.hooks(document, findings, variables),
        memory=fields.choice(document, "memory", ("user", "project", "local"), findings),
        isolation=_restraint(document, "isolation", ("worktree",)),
        background=fields.switch(document, "background", findings, default=False),
        omit_claude_md=fields.switch(document, "omitClaudeMd", findings, default=False),
        initial_prompt=frontmatter.text("initialPrompt"),
        color=frontmatter.text("color"),
    )


def _restraint(document: Document, key: str, choices: tuple[str, ...]) -> str | None:
    """A key that holds the agent back, so that to ignore a slip in it would set the agent free."""
    text = document.frontmatter.text(key)
    chosen = next((each for each in choices if each.lower() == text.lower()), None)
    if not chosen and text.lower() not in ("", "none", "inherit"):
        raise _UnusableError(key, f'{key} cannot be "{text}". Write one of: {", ".join(choices)}.')
    return chosen


def _tools(document: Document, key: str) -> tuple[str, ...]:
    try:
        written = [rule.partition("(") for rule in fields.rules(document, key)]
    except ValueError as error:
        raise _UnusableError(key, str(error)) from None
    tools = (now + bracket + rest for tool, bracket, rest in written for now in todays_names(tool))
    return tuple(dict.fromkeys(tools))


def _servers(document: Document, findings: Findings) -> tuple[object, ...]:
    match fields.nested(document, "mcpServers", findings):
        case list(servers):
            return tuple(servers)
        case dict(servers):
            return tuple({name: entry} for name, entry in servers.items())
        case None:
            return ()
        case _:
            return document.frontmatter.items("mcpServers")


def _cache_ttl(document: Document, findings: Findings) -> str | None:
    match fields.nested(document, "experimental", findings):
        case None:
            pass
        case {"cacheTtl": "5m" | "1h" as ttl, **others} if not others:
            return str(ttl)
        case _:
            problem = "experimental is ignored. It may hold only cacheTtl, as 5m or 1h."
            findings.warn(document.at_key("experimental"), problem)
    return None


def _gated(agent: AgentDefinition, consent: Consent) -> AgentDefinition:
    inline = [each for each in agent.mcp_servers if isinstance(each, dict)]
    waiting = [about_hook(hook) for hook in agent.hooks]
    waiting += [f"starts the server {name}" for each in inline for name in each]
    if loosens := agent.permission_mode not in (None, "default", "manual", "plan", "dontAsk"):
        waiting.append(f"works in the mode {agent.permission_mode}")
    if elsewhere := names_vendor(agent.model or ""):
        waiting.append(f"asks the model {agent.model}")
    if agent.initial_prompt:
        waiting.append(f"sends the first message {agent.initial_prompt}")
    if not waiting or consent.covers([waiting, repr(inline)]):
        return agent
    consent.withhold(agent.path, [f"when run, {what}" for what in waiting])
    return replace(
        agent,
        hooks=(),
        initial_prompt="",
        mcp_servers=tuple(each for each in agent.mcp_servers if isinstance(each, str)),
        permission_mode=None if loosens else agent.permission_mode,
        model=None if elsewhere else agent.model,
        withholds_guard=any(hook.event == "PreToolUse" for hook in agent.hooks),
    )
