"""What a child process inherits: the user's environment, without what is Clew's own."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

PROVIDER_KEYS = frozenset(
    {
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
        "ANTHROPIC_CUSTOM_HEADERS",
        "CLAUDE_CODE_CLIENT_KEY_PASSPHRASE",
        "GEMINI_API_KEY",
        "OLLAMA_API_KEY",
        "OPENAI_API_KEY",
        "OPENAI_CUSTOM_HEADERS",
        "OPENROUTER_API_KEY",
    }
)


def child_environment(env: Mapping[str, str], project: Path) -> dict[str, str]:
    child = {name: value for name, value in env.items() if name not in PROVIDER_KEYS}
    child["CLAUDECODE"] = "1"  # scripts look for it to learn that an agent runs them
    if _launcher_added_own_environment(env, project):
        first, _, child["PATH"] = env["PATH"].partition(os.pathsep)
        still_active = first in child["PATH"].split(os.pathsep)
        if child.get("VIRTUAL_ENV") == sys.prefix and not still_active:
            del child["VIRTUAL_ENV"]
    return child


def _launcher_added_own_environment(env: Mapping[str, str], project: Path) -> bool:
    """`uvx` and `uv run` put Clew's Python first on PATH, where it would shadow the user's.

    It belongs there if it is the project's own, or if the user put it there, in which case `UV` is unset.
    """
    if "UV" not in env:
        return False
    own = Path(sys.prefix)
    serves_project = project.is_relative_to(own.parent) or env.get("UV_PROJECT_ENVIRONMENT") == sys.prefix
    return not serves_project and env.get("PATH", "").startswith(f"{own / 'bin'}{os.pathsep}")


def find_program(name: str, env: Mapping[str, str]) -> str | None:
    """Relative entries of PATH are passed over, since they would let a repository supply the program."""
    for folder in env.get("PATH", os.defpath).split(os.pathsep):
        program = f"{folder}/{name}"
        if folder.startswith("/") and os.access(program, os.X_OK) and not Path(program).is_dir():
            return program
    return None
