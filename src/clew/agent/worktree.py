"""A run's way into its worktree, and out of it."""

from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from clew.agent.options import Options
from clew.loop.menus import Choose, Menu, Option
from clew.store import catalogue
from clew.store.home import StoreError
from clew.store.log import header
from clew.system.threads import in_thread
from clew.workspace.places import Places, locate, real
from clew.workspace.workspace import Workspace
from clew.workspace.worktree import FOLDER, WorktreeError

_REMOVE = 1


def enter(options: Options) -> Options:
    """The options for working in the worktree that they name, or that their session lives in, if any."""
    name, subfolder = options.worktree, None
    places = locate(options.cwd, options.env)
    if options.resume is not None or options.continue_latest:
        if found := _home_of_session(options, places):
            name, subfolder = found
        elif name is not None:
            where = f"the worktree {name}" if name else "a worktree"
            raise WorktreeError(f"There is no such session in {where}. Leave out --worktree, or start anew.")
    if name is None and not places.worktree:
        return options

    from clew.loop.worktrees import worktrees

    if name is None:  # the user came here by themselves, so it is not this run's to remove
        worktrees.hold(places.root)
        return options
    workspace = Workspace(options.cwd, options.env, options.flags)
    inside = worktrees.check_out(workspace, name or worktrees.new_name(), subfolder=subfolder)
    return replace(options, cwd=inside.cwd, flags=options.flags.typed_in(workspace.cwd), worktree=name)


async def leave(workspace: Workspace, options: Options, choose: Choose | None) -> str | None:
    """A line for the user. `options` are those that `enter` gave."""
    if not (worktree := workspace.worktree):
        return None

    from clew.loop.worktrees import worktrees

    try:
        if options.worktree is None:
            return None
        if options.interactive:
            held = await in_thread(lambda _: worktrees.changes(workspace))
            is_spent = not held and options.worktree == ""
            if is_spent or (choose and await _wants_removal(choose, worktree.name, held)):
                # Consent to removing a clean one does not cover what was written since.
                remove = worktrees.discard if held else worktrees.remove_if_unchanged
                kept = await in_thread(lambda _: remove(workspace))
                return str(kept) if kept else f"Removed the worktree {worktree.name}."
        return str(worktrees.kept(workspace, f"go back to it with clew --worktree {worktree.name}"))
    finally:
        worktrees.release(worktree.root)


async def _wants_removal(choose: Choose, name: str, changes: str | None) -> bool:
    state = changes or "it holds no changes"
    lost = "What is not committed on a branch is lost. A branch with commits of its own stays."
    picked = await choose(
        Menu(
            f"Keep the worktree {name}? {state[0].upper()}{state[1:]}.",
            (Option("Keep it"), Option("Remove it", lost if changes else "Nothing is lost.")),
        )
    )
    return picked is not None and picked.positions == (_REMOVE,)


def _home_of_session(options: Options, places: Places) -> tuple[str, Path] | None:
    """The name of the worktree that the chosen session lives in, and its folder there."""
    if places.worktree and options.worktree is None and options.resume is None:
        return None
    worktrees, here = real(places.project_folder / FOLDER), places.cwd.relative_to(places.root)
    for log in _candidates(options, places):
        if not (started := header(log)):
            continue
        if (directory := Path(started.cwd)) == places.cwd and options.worktree is None:
            return None
        if worktrees in directory.parents:
            name, *below = directory.relative_to(worktrees).parts
            if options.worktree in (None, "", name) and (options.resume is not None or Path(*below) == here):
                return name, Path(*below)
    return None


def _candidates(options: Options, places: Places) -> list[Path]:
    """The latest first. Where there is none, it is for the catalogue to say so."""
    if not (places.project_folder / FOLDER).is_dir():
        return []
    logs = catalogue.logs_in(places.project_folder, everywhere=False)
    if options.resume is None:
        return sorted(logs, key=lambda log: log.stat().st_mtime_ns, reverse=True)
    with suppress(StoreError):
        return [catalogue.choose(logs, options.resume)]
    return []
