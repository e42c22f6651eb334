"""Where the scripts that a hook's command names are found."""

import filecmp
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from string import Template

from msgspec.structs import replace

from clew.workspace.settings.hooks import Hook
from clew.workspace.workspace import Workspace

_SHELL_WORD = r"""(?:"[^"\\]*"|'[^']*'|\\.|[^\s;&|()<>"'\\])+"""
_SCRIPT_SUFFIXES = (".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php", ".jq")
_INTERPRETERS = r"(ba|da|z)?sh|source|\.|(python|pypy|ruby|perl|php)[\d.]*|node|deno|bun|tsx|ts-node|jq"


def project_dir(hook: Hook, workspace: Workspace) -> Path:
    """Its CLAUDE_PROJECT_DIR. A package in a larger repository may have settings and scripts of its own."""
    return workspace.cwd if Path(hook.source).parent == workspace.cwd / ".claude" else workspace.root


def is_worktree_guard(hook: Hook, workspace: Workspace) -> bool:
    """A worktree has only what is committed, so such a hook may lack files that it has at home."""
    is_guard = hook.event == "PreToolUse" and hook.type == "command" and not hook.background
    return is_guard and workspace.worktree is not None


def with_users_scripts(hook: Hook, workspace: Workspace, cwd: Path) -> Hook:
    """For a guard in a worktree: a script that is missing or different there comes from the user's checkout.

    The hook still runs in the worktree, and that is still its CLAUDE_PROJECT_DIR.
    """
    if not (workspace.worktree and is_worktree_guard(hook, workspace)):
        return hook
    at_origin, project = workspace.worktree.at_origin, project_dir(hook, workspace)
    line = hook.command if hook.args is None else shlex.join([hook.command, *hook.args])
    scripts = set(_words_run(line))

    def users_script(word: str) -> str | None:
        if word not in scripts:  # the file that a guard looks for, or checks, is the worktree's
            return None
        here = Path(os.path.normpath(cwd / Template(word).safe_substitute(CLAUDE_PROJECT_DIR=project)))
        theirs = at_origin(here)
        is_script = word.endswith(_SCRIPT_SUFFIXES) or ("/" in word and os.access(theirs, os.X_OK))
        if not (is_script and os.path.isfile(theirs)):  # noqa: PTH113 (Path raises for a name that is too long)
            return None
        return None if here.is_file() and filecmp.cmp(here, theirs, shallow=False) else str(theirs)

    def in_shell(word: re.Match[str]) -> str:
        script = users_script(_unquoted(word[0]))
        return shlex.quote(script) if script else word[0]

    if hook.args is None:
        return replace(hook, command=re.sub(_SHELL_WORD, in_shell, hook.command))
    command, *args = (users_script(word) or word for word in (hook.command, *hook.args))
    return replace(hook, command=command, args=tuple(args))


def _words_run(line: str) -> Iterator[str]:
    """Each program of a command line, and each file that it gives to an interpreter."""
    from clew.shell.runs import flatten, runs  # kept out of the start of other hooks

    for run in flatten(runs(line)):
        words = [_unquoted(word.source) for word in run.words]
        yield from words[:1]
        is_interpreted = run.program is None  # as by "$PYTHON"
        for word in words:
            if is_interpreted and (word.endswith(_SCRIPT_SUFFIXES) or "/" in word):
                yield word
            if word == "-m" or word.endswith(_SCRIPT_SUFFIXES):
                break  # what follows is for the script or module itself
            is_interpreted |= re.fullmatch(_INTERPRETERS, word.rpartition("/")[2]) is not None


def _unquoted(word: str) -> str:
    return "".join(shlex.split(word)) if re.fullmatch(_SHELL_WORD, word) else word
