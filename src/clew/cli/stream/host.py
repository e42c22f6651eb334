"""What the host brings with `initialize`: hooks, subagents and a choice of skills. Also its MCP servers."""

import asyncio
import json
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from clew.cli.result import Json
from clew.cli.stream.channel import Channel, HostGoneError
from clew.cli.stream.incoming import checked
from clew.cli.stream.lines import shortened
from clew.errors import ClewError
from clew.workspace.flags import Flags
from clew.workspace.settings.file import Duration
from clew.workspace.settings.hooks import EVENTS, Hook, with_sound_matcher

_TIMEOUT = 60.0  # seconds, as the SDK documents
_GRACE = 1.0  # so that the time runs out here first, where it is known whether that blocks


class _Matcher(Struct, frozen=True, rename="camel"):
    hook_callback_ids: tuple[str, ...]
    matcher: str | None = None
    timeout: Duration | None = None
    on_failure: Literal["continue", "block"] = "continue"


class Initialize(Struct, frozen=True, rename="camel"):
    subtype: Literal["initialize"] = "initialize"
    hooks: dict[str, tuple[_Matcher, ...]] | None = None
    agents: dict[str, Json] | None = None
    skills: tuple[str, ...] | None = None
    system_prompt: str | None = None
    append_system_prompt: str | None = None
    json_schema: Json | None = None
    sdk_mcp_servers: tuple[str, ...] = ()
    forward_subagent_text: bool = False


class Host:
    def __init__(self, channel: Channel, request: Json) -> None:
        """`request` is empty if the host began without one."""
        self._channel = channel
        self.asked = asked = checked(request, Initialize, "initialize")
        self.ignored = [
            key for key, value in request.items() if value and key not in Initialize.__struct_encode_fields__
        ]
        self.hooks: list[Hook] = []
        self._matchers: dict[str, _Matcher] = {}
        for event, matchers in (asked.hooks or {}).items():
            if event not in EVENTS:
                self.ignored.append(f"hooks on {event}")
                continue
            for each in matchers:
                self._matchers |= dict.fromkeys(each.hook_callback_ids, each)
                self.hooks += [_hook(event, each, name) for name in each.hook_callback_ids]

    def added_to(self, flags: Flags) -> Flags:
        asked = self.asked
        servers = {name: {"type": "sdk"} for name in asked.sdk_mcp_servers}
        given = {
            "agents": json.dumps(asked.agents) if asked.agents else None,
            "skills": asked.skills,
            "system_prompt": asked.system_prompt,
            "append_system_prompt": asked.append_system_prompt,
            "json_schema": None if asked.json_schema is None else json.dumps(asked.json_schema),
            "mcp_configs": (*flags.mcp_configs, json.dumps({"mcpServers": servers})) if servers else None,
        }
        changes = {name: value for name, value in given.items() if value is not None}
        return replace(flags, host=self, **changes)

    async def call_hook(self, name: str, input: Json) -> Json:
        matcher, event = self._matchers[name], input["hook_event_name"]
        input |= {key: shortened(input[key]) for key in ("tool_response", "error") if key in input}
        fields = {"callback_id": name, "input": input, "tool_use_id": input.get("tool_use_id")}
        seconds = matcher.timeout or _TIMEOUT
        try:
            async with asyncio.timeout(seconds):
                return await self._channel.ask("hook_callback", fields)
        except TimeoutError:
            failure = ClewError(f"the host gave no answer in {seconds:g} s")
        except ClewError as error:
            failure = error
        # A guard must not lapse just because its program has gone.
        is_lapsed_guard = event == "PreToolUse" and isinstance(failure, HostGoneError)
        if not (matcher.on_failure == "block" or is_lapsed_guard):
            raise failure
        reason = f"A {event} hook could not be run: {failure}"
        if event == "PermissionRequest":
            return {"hookSpecificOutput": {"decision": {"behavior": "deny", "message": reason}}}
        return {"decision": "block", "reason": reason}

    async def call_server(self, name: str, message: Json) -> Json:
        answer = await self._channel.ask("mcp_message", {"server_name": name, "message": message})
        return checked(answer.get("mcp_response") or {}, Json, "The host's mcp_response")


def _hook(event: str, matcher: _Matcher, name: str) -> Hook:
    timeout = (matcher.timeout or _TIMEOUT) + _GRACE
    try:
        return with_sound_matcher(
            Hook(event, "the host", matcher.matcher or "", type="callback", command=name, timeout=timeout)
        )
    except ValueError as error:
        raise ClewError(f"The host's {event} hook cannot be used: {error}.") from None
