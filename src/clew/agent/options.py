"""How an agent is started."""

import os
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct, field

from clew.engine.events import ModelSet
from clew.providers.choice import Choice
from clew.workspace.flags import Flags
from clew.workspace.workspace import Workspace


class Options(Struct, frozen=True):
    cwd: Path = field(default_factory=Path.cwd)
    env: Mapping[str, str] = field(default_factory=os.environ.copy)
    flags: Flags = Flags()
    model: str | None = None
    fallback_model: str | None = None
    """Names, with commas between them."""
    base_url: str | None = None
    permission_mode: str | None = None
    max_turns: int | None = None
    """The most requests that one message may cause, summaries aside."""
    max_budget_usd: float | None = None
    """For all that this run asks of any model."""
    resume: str | None = None
    continue_latest: bool = False
    fork_session: bool = False
    """Go on in a copy of the session that was chosen."""
    session_id: str | None = None
    """For a new session or a copy."""
    session_folder: Path | None = None
    """Where the log goes, in place of the project's folder. A session that is resumed is copied there."""
    name: str | None = None
    worktree: str | None = None
    """The name of a checkout to work in. Empty for a new one."""
    interactive: bool = False


def model_choice(options: Options, workspace: Workspace, resumed: ModelSet | None = None) -> Choice:
    fallbacks = tuple(filter(None, map(str.strip, (options.fallback_model or "").split(","))))
    return Choice(
        model=options.model,
        setting=workspace.model,
        resumed=resumed.name if resumed else None,
        # A session must not move to another server just because a flag was left off.
        base_url=options.base_url or (resumed.base_url if resumed and not options.model else None),
        fallbacks=fallbacks or workspace.scopes.fallback_models(),
        effort=workspace.effort,
        cache_ttl=workspace.cache_ttl,
        interactive=options.interactive,
        key_helper=workspace.scopes.api_key_helper,
        cwd=workspace.cwd,
    )
