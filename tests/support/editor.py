"""An editor made of the ACP SDK's client. It drives the real `clew acp`, and checks all that it sends."""

import asyncio
import inspect
import json
from collections import deque
from contextlib import asynccontextmanager

from acp import PROTOCOL_VERSION, RequestError, schema, spawn_agent_process

from support.command import CLEW

SENT = {
    "session/update": schema.SessionNotification,
    "session/request_permission": schema.RequestPermissionRequest,
    "elicitation/create": schema.CreateFormSessionElicitationRequest,
    "fs/read_text_file": schema.ReadTextFileRequest,
    "$/cancel_request": schema.CancelRequestNotification,
}
ANSWERED = {
    "initialize": schema.InitializeResponse,
    "session/new": schema.NewSessionResponse,
    "session/load": schema.LoadSessionResponse,
    "session/resume": schema.ResumeSessionResponse,
    "session/options": schema.SessionOptionsResponse,
    "session/list": schema.ListSessionsResponse,
    "session/close": schema.CloseSessionResponse,
    "session/delete": schema.DeleteSessionResponse,
    "session/set_title": schema.SetSessionTitleResponse,
    "session/set_mode": schema.SetSessionModeResponse,
    "session/set_config_option": schema.SetSessionConfigOptionResponse,
    "session/prompt": schema.PromptResponse,
}


def require_exactly(shape, sent):
    """The SDK's type neither drops a field as unknown, nor changes one, nor has to supply a tag."""
    assert_within(sent, shape.model_validate(sent).model_dump(mode="json", by_alias=True), shape.__name__)


def assert_within(sent, understood, where):
    if isinstance(sent, dict):
        assert sent.keys() <= understood.keys(), where
        assert all(tag in sent for tag in ("type", "sessionUpdate") if tag in understood), where
        for key, value in sent.items():
            assert_within(value, understood[key], f"{where}.{key}")
    elif isinstance(sent, list):
        for item, other in zip(sent, understood, strict=True):
            assert_within(item, other, where)
    else:
        assert sent == understood, where


class Editor:
    def __init__(self, project):
        self.project = project
        self.answers = deque()
        """For each question: the id of a button, None to cancel, or a function that gives either."""
        self.questions, self.buffers, self.received = [], {}, []

    @asynccontextmanager
    async def running(self, env, *flags, **capabilities):
        self._asked, first = {}, len(self.received)
        async with (
            asyncio.timeout(120),
            spawn_agent_process(
                self,
                str(CLEW),
                "acp",
                *flags,
                env=env,
                cwd=self.project.parent,
                transport_kwargs={"shutdown_timeout": 60},
                observers=[self._observe],
                use_unstable_protocol=True,  # for forms
            ) as (self.agent, self.process),
        ):
            self.greeting = await self.agent.initialize(
                PROTOCOL_VERSION, schema.ClientCapabilities.model_validate(capabilities)
            )
            yield self
        for message in self.received[first:]:
            if "method" in message:
                require_exactly(SENT[message["method"]], message["params"])
            elif "result" in message:
                require_exactly(ANSWERED[self._asked[message["id"]]], message["result"])

    async def new(self, **setup):
        self.opened = await self.agent.new_session(str(self.project), **{"mcp_servers": [], **setup})
        self.session = self.opened.session_id
        return self.session

    async def says(self, *blocks, session=None):
        prompt = [schema.TextContentBlock(text=one) if isinstance(one, str) else one for one in blocks]
        return (await self.agent.prompt(session or self.session, prompt)).stop_reason

    def updates(self, *kinds, session=None):
        """As they were on the wire."""
        sent = (one["params"] for one in self.received if one.get("method") == "session/update")
        ours = (one["update"] for one in sent if one["sessionId"] == (session or self.session))
        return [one for one in ours if one["sessionUpdate"] in kinds]

    def text(self, kind="agent_message_chunk", session=None):
        return "".join(one["content"]["text"] for one in self.updates(kind, session=session))

    def calls(self):
        """Each as the editor would show it now."""
        calls = {one["toolCallId"]: {} for one in self.updates("tool_call")}
        assert len(calls) == len(self.updates("tool_call")), "An id was used twice."
        for one in self.updates("tool_call", "tool_call_update"):
            calls[one["toolCallId"]] |= one
        return list(calls.values())

    def offered(self):
        return {one["name"] for one in self.updates("available_commands_update")[-1]["availableCommands"]}

    async def session_update(self, **_):
        pass

    async def request_permission(self, tool_call, options, **_):
        self.questions.append((tool_call, {one.option_id: one for one in options}))
        picked = await self._answer()
        outcome = (
            schema.AllowedOutcome(option_id=picked, outcome="selected") if picked else schema.DeniedOutcome()
        )
        return schema.RequestPermissionResponse(outcome=outcome)

    async def create_elicitation(self, message, mode, **_):
        self.questions.append((message, mode.requested_schema.properties))
        return schema.AcceptElicitationResponse(content=await self._answer())

    async def read_text_file(self, path, **_):
        if path not in self.buffers:
            raise RequestError.resource_not_found(path)
        return schema.ReadTextFileResponse(content=self.buffers[path])

    async def _answer(self):
        answer = self.answers.popleft()
        answer = answer() if callable(answer) else answer
        return await answer if inspect.isawaitable(answer) else answer

    def _observe(self, event):
        if event.direction == "incoming":
            self.received.append(json.loads(json.dumps(event.message)))
        elif "method" in event.message:
            self._asked[event.message.get("id")] = event.message["method"]
