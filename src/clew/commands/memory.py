"""/memory [name]"""

from pathlib import Path

from clew.commands.editor import edit
from clew.commands.picking import pick
from clew.engine.quoting import counted
from clew.errors import ClewError
from clew.loop.loop import Loop
from clew.loop.menus import Option
from clew.store.home import make_private
from clew.workspace.workspace import Workspace

_KINDS = ("instructions", "scoped", "memory", "topic")


async def memory(loop: Loop, arguments: str) -> str:
    workspace = loop.workspace
    workspace.adopt_memory()
    files = _files(workspace)
    if not arguments and loop.choose:
        options = {
            str(path): Option(_shown(path, workspace), f"{_size(path)}; loads {when}")
            for path, when in files.items()
        }
        arguments = "".join(await pick(loop, "Open which file?", options))
    if not arguments:
        return _listing(files, workspace)
    path = _named(arguments, list(files), workspace)
    try:
        make_private(path.parent)
    except OSError as error:
        raise ClewError(f"Cannot make {path.parent}: {error.strerror}.") from None
    if not await edit(path, workspace):
        return f"EDITOR is not set. Edit {path}, and Clew takes the changes in with your next message."
    return f"Clew takes in any change to {path} with your next message."


def _files(workspace: Workspace) -> dict[Path, str]:
    """Each with when it loads. The usual ones are there to be opened before they exist."""
    folder, files = workspace.memory_folder, {}
    for entry in workspace.inventory():
        is_note = entry.kind in ("memory", "topic")
        # If the copy failed, the notes are still Claude Code's, which Clew does not open for writing.
        if entry.kind in _KINDS and not (is_note and folder not in Path(entry.name).parents):
            files[Path(entry.name)] = entry.when
    usual = [workspace.scopes.places.config / "CLAUDE.md", workspace.root / "CLAUDE.md"]
    return files | {path: "at the start" for path in usual if not path.exists()}


def _listing(files: dict[Path, str], workspace: Workspace) -> str:
    rows = [(_shown(path, workspace), _size(path), when) for path, when in files.items()]
    names, sizes = (max(len(row[column]) for row in rows) for column in (0, 1))
    folder = workspace.memory_folder
    return "\n".join(
        [
            *(f"{name:<{names}}  {size:>{sizes}}  loads {when}" for name, size, when in rows),
            f"The agent's memory is in {folder}" if folder else "Auto memory is off.",
            "/memory NAME opens a file in your editor.",
        ]
    )


def _named(name: str, paths: list[Path], workspace: Workspace) -> Path:
    """By the name in the listing, by its whole path, or by the end of it."""
    exact = [path for path in paths if name in (_shown(path, workspace), str(path))]
    match exact or [path for path in paths if str(path).endswith((f"/{name}", f"/{name}.md"))]:
        case [path]:
            return path
        case []:
            raise ClewError(f"No instruction or memory file is named {name}. /memory lists them.")
        case several:
            choice = ", ".join(_shown(path, workspace) for path in several)
            raise ClewError(f"Several files are named {name}. Choose from: {choice}.")


def _shown(path: Path, workspace: Workspace) -> str:
    for folder, prefix in (
        (workspace.memory_folder, "memory/"),
        (workspace.cwd, ""),
        (workspace.user_home, "~/"),
    ):
        if folder and path.is_relative_to(folder):
            return f"{prefix}{path.relative_to(folder)}"
    return str(path)


def _size(path: Path) -> str:
    try:
        contents = path.read_bytes()
    except OSError:
        return "not written"
    return f"{counted(len(contents.splitlines()), 'line')}, {len(contents) / 1000:.1f} KB"
