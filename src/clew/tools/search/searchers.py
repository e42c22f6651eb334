"""The command lines that make `rg` and `git grep` give the same answers.

Both print counts as `path NUL count`, and lines as `path:number:text`, or with dashes for context.
"""

from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from clew.system import git
from clew.system.environment import child_environment, find_program
from clew.tools.base import ToolError

# Types of rg's whose files are not simply *.type.
_EXTENSIONS = {
    "c": "c h",
    "cpp": "cpp cc cxx h hh hpp hxx",
    "csharp": "cs",
    "css": "css scss",
    "elixir": "ex exs",
    "haskell": "hs lhs",
    "html": "html htm",
    "js": "js jsx mjs cjs vue",
    "kotlin": "kt kts",
    "markdown": "md markdown mdx",
    "md": "md markdown mdx",
    "py": "py pyi",
    "python": "py pyi",
    "ruby": "rb gemspec",
    "rust": "rs",
    "sh": "sh bash zsh",
    "ts": "ts tsx cts mts",
    "typescript": "ts tsx cts mts",
    "yaml": "yaml yml",
}


class Query(Struct, frozen=True):
    pattern: str
    ignore_case: bool
    multiline: bool
    file_type: str
    extensions: list[str]
    """If there are any, files with other endings may be skipped."""


class Searcher(Struct, frozen=True):
    command: list[str]
    """With the pattern. Options that both programs know may follow."""
    env: dict[str, str]
    whole_folder: list[str]
    """Follows `command` to search the folder, less what is ignored or of another type."""
    literal: str
    """Goes before a file's name, so that it is never taken for a pattern or for standard input."""

    def files(self, names: list[str]) -> list[str]:
        return ["--", *(self.literal + name for name in names)]


def searcher(query: Query, folder: Path, env: Mapping[str, str]) -> Searcher:
    if rg := find_program("rg", env):
        return _ripgrep(rg, query, folder, env)
    if command := git.git_command(folder, env):
        return _git_grep(*command, query, folder)
    raise ToolError("Grep needs rg or git, and neither is on PATH. Use grep through Bash.")


def _ripgrep(rg: str, query: Query, folder: Path, env: Mapping[str, str]) -> Searcher:
    command = [rg, "--no-config", "--no-messages", "--no-ignore-messages", "--no-heading", "-H", "--crlf"]
    if query.ignore_case:
        command.append("-i")
    if query.multiline:
        command += ["--multiline", "--multiline-dotall"]
    whole_folder = ["--hidden", "--glob=!.git"]
    if query.file_type:
        whole_folder.append(f"--type={query.file_type}")
    elif query.extensions:  # as a type, since --glob would bring back ignored files
        whole_folder += [*(f"--type-add=wanted:*.{end}" for end in query.extensions), "--type=wanted"]
    if not git.repository_root(folder):
        whole_folder += ["--no-require-git", "--no-ignore-parent"]
    command.append(f"--regexp={query.pattern}")
    return Searcher(command, child_environment(env, folder), [*whole_folder, "--", "./"], literal="./")


def _git_grep(start: list[str], env: dict[str, str], query: Query, folder: Path) -> Searcher:
    if query.multiline or "\n" in query.pattern:
        raise ToolError("A search across lines needs rg, which is not on PATH. Search for one line, with -C.")
    command = [*start, "-c", "core.quotePath=false", "grep", "--no-index", "--no-textconv"]
    command += ["--no-color", "--no-column", "--no-full-name"]
    command += ["-I", "-P", *["-i"] * query.ignore_case, "-e", f"(*ANYCRLF){query.pattern}"]
    # Like rg, search an ignored folder when it is asked for by name.
    whole_folder = [] if git.is_ignored(folder, env) else ["--exclude-standard"]
    extensions = _EXTENSIONS.get(query.file_type, query.file_type).split() or query.extensions
    whole_folder += ["--", *(f"*.{end}" for end in extensions)]
    return Searcher(command, env | {"LC_ALL": "C.UTF-8"}, whole_folder, literal=":(literal)")
