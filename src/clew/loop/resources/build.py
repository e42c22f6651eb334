"""Builds a loop's resources, with the tools that act on the loop itself."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from clew.engine.events import Section, Spent, Usage
from clew.engine.masking import Masker
from clew.loop.input import skills
from clew.loop.loop import Loop
from clew.loop.resources.resources import Resources
from clew.loop.resources.role import Role
from clew.loop.subagents.tools import AgentTool, SendMessageTool
from clew.loop.tools import planning
from clew.providers.choice import Choice, Description
from clew.providers.facts import claude_facts
from clew.providers.model import Model, Report
from clew.providers.search import hosted_search
from clew.session.output import Output
from clew.tools import jobs, tasks
from clew.tools.base import Tool
from clew.tools.compact import CompactTool
from clew.tools.forbid import ForbidTool
from clew.tools.notebooks.edit import NotebookEditTool
from clew.tools.recall import RecallTool
from clew.tools.skill import SkillTool
from clew.tools.web.fetch import WebFetchTool
from clew.tools.web.search import WebSearchTool
from clew.workspace.workspace import Workspace


def build_resources(
    role: Role,
    model: Model | Description,
    choice: Choice | None,
    *,
    masker: Masker,
    log: Path,
    loop: Callable[[], Loop],
    report: Report,
    has_user: bool = False,
    given: Sequence[Tool[Any]] = (),
) -> Resources:
    """`choice` is None for a model that a program gave, and `given` are that program's tools.

    `loop` is first called when a tool runs, so that these can be listed without opening a session.
    """
    workspace, structured_output = role.workspace, None
    if not role.parent and (schema := workspace.flags.json_schema) is not None:
        from clew.loop.tools.structured_output import StructuredOutputTool

        structured_output = StructuredOutputTool(schema, workspace, loop)
    deferred = _deferred_tools(role, log, loop, has_user=has_user)
    spent = partial(_record_search, loop)
    if choice and (search := hosted_search(choice, workspace.env, workspace.clew_home, spent)):
        deferred.append(WebSearchTool(search))
    return Resources(
        role,
        model.capacity,
        small=model.small,
        masker=masker,
        log=log,
        session_tools=_session_tools(role, loop),
        deferred=deferred,
        given=given,
        report=report,
        structured_output=structured_output,
    )


def main_role(workspace: Workspace) -> Role:
    if not workspace.agent_name:
        return Role(workspace)
    from clew.loop.resources.main_agent import MainAgentRole

    return MainAgentRole(workspace, workspace.agent_name)


def _session_tools(role: Role, loop: Callable[[], Loop]) -> list[Tool[Any]]:
    tools: list[Tool[Any]] = [
        AgentTool(role.workspace, loop),
        SkillTool(role.workspace, partial(_run_skill, loop)),
        RecallTool(lambda: loop().session.journal),
    ]
    # Only the main conversation has the user's words to quote. A fork has its parent's list of tools.
    if not role.parent or role.is_fork:
        tools.append(ForbidTool(lambda: loop().main.session.journal))
    return [*tools, CompactTool(lambda: loop().ladder)]


def _deferred_tools(role: Role, log: Path, loop: Callable[[], Loop], *, has_user: bool) -> list[Tool[Any]]:
    return [
        WebFetchTool(lambda question: loop().side_questions.ask(question)),
        NotebookEditTool(),
        *jobs.tools(role.workspace.env),
        *tasks.tools(role.workspace, log, lambda *event: loop().hooks.task_event(*event)),
        SendMessageTool(loop),
        *([] if role.parent else planning.tools(loop, has_user=has_user)),
    ]


async def _run_skill(loop: Callable[[], Loop], name: str, arguments: str, call_id: str) -> Section | Output:
    if loop().resources.forks(name):
        return await loop().subagents.run_skill(await skills.expand(loop(), name, arguments), call_id)
    return await skills.load(loop(), name, arguments)


def _record_search(loop: Callable[[], Loop], model: str, usage: Usage) -> None:
    facts = claude_facts(model)
    cost = facts.price.of(usage) if facts and facts.price else None
    loop().models.connections.costs.add(cost)
    loop().session.journal.record(Spent(model, usage, "web search", cost))
