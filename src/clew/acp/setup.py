"""What an editor gives when it opens a session, as the agent's options."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from clew.acp.editor import Editor
from clew.acp.incoming import McpServer, Pair, Setup, SystemPrompt
from clew.acp.rpc import Json, RpcError
from clew.agent.options import Options
from clew.workspace.flags import Flags
from clew.workspace.places import locate


def options_for(setup: Setup, given: Options, editor: Editor) -> Options:
    """`given` are those of the command line. Raises RpcError for a set-up that cannot be used."""
    names = [each.config_id for each in setup.config_options or ()]
    if len(set(names)) < len(names):
        raise RpcError("An option is given twice.")
    cwd, flags = _folder(setup.cwd), given.flags
    folders = (str(_folder(each)) for each in setup.additional_directories or ())
    flags = replace(flags, add_dirs=(*flags.add_dirs, *folders))
    if setup.system_prompt:
        flags = _with_system_prompt(flags, setup.system_prompt)
    if servers := setup.mcp_servers:
        if rule := _rule_on_servers(given, cwd):
            left_out = ", ".join(server.name for server in servers)
            editor.note(f"The editor's MCP servers are not started, as {rule} decides them: {left_out}.")
        else:
            config = json.dumps({"mcpServers": {server.name: _entry(server) for server in servers}})
            flags = replace(flags, mcp_configs=(config, *flags.mcp_configs))
    return replace(given, cwd=cwd, flags=flags)


def _folder(name: str) -> Path:
    if not (name.startswith("/") and os.path.isdir(name)):  # noqa: PTH112 (Path raises for a long name)
        raise RpcError(f"{name!r} is not the absolute path of a folder.")
    return Path(name)


def _with_system_prompt(flags: Flags, prompt: SystemPrompt) -> Flags:
    if not prompt.content:
        raise RpcError("The system prompt has no content.")
    text = "\n\n".join(block.text for block in prompt.content)
    if prompt.mode == "override":
        return replace(flags, system_prompt=text)
    return replace(flags, append_system_prompt=f"{flags.append_system_prompt}\n\n{text}".strip())


def _rule_on_servers(given: Options, cwd: Path) -> Path | str | None:
    managed = locate(cwd, given.env).managed / "managed-mcp.json"
    if os.path.lexists(managed):
        return managed
    return "--strict-mcp-config" if given.flags.strict_mcp_config else None


def _entry(server: McpServer) -> Json:
    """As `--mcp-config` takes it."""
    if server.type == "stdio":
        return {"command": server.command, "args": server.args or [], "env": _by_name(server.env)}
    return {"type": server.type, "url": server.url, "headers": _by_name(server.headers)}


def _by_name(pairs: Sequence[Pair] | None) -> dict[str, str]:
    return {each.name: each.value for each in pairs or ()}
