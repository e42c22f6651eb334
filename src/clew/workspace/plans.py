"""A session's plan file."""

from pathlib import Path

from clew.workspace.places import typed_path
from clew.workspace.workspace import Workspace


def plan_file(workspace: Workspace, log: Path) -> Path:
    """Beside the log unless the user says otherwise, so that it goes wherever the session does."""
    if folder := workspace.scopes.first(lambda values: values.plans_directory):
        return typed_path(folder, workspace.root, workspace.user_home) / f"{log.stem}.md"
    return log.with_suffix("") / "plan.md"


def read_plan(path: Path) -> str:
    """Empty if there is none. A link is not followed, as no Read rule has judged where it leads."""
    try:
        is_plain_file = path.is_file() and not path.is_symlink()
        return path.read_text("utf-8-sig", "replace").strip() if is_plain_file else ""
    except OSError:
        return ""
