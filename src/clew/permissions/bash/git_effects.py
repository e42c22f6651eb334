"""Which git commands only look, and at which files."""

import re
from collections.abc import Sequence

from clew.permissions.bash.effects import Effects, Touch
from clew.shell.options import sort_arguments
from clew.shell.words import Word

_GLOBAL = "-C: -P --no-pager --no-optional-locks --version"
_SHOW_CONTENTS = ("diff", "log", "show", "blame", "grep", "cat-file", "diff-tree", "shortlog")
_SHOW_NAMES = (
    r"status|rev-parse|rev-list|ls-files|ls-tree|describe|merge-base|show-ref|for-each-ref|check-ignore"
)
# Each of these writes a file, runs a program or reads what git does not track. Any prefix of one will do.
_REFUSED = (
    "--output --ext-diff --textconv --filters --no-index --open-files-in-pager --contents --show-signature"
    " --help --exclude-from --file --pathspec-from-file --ignore-revs-file --resolve-git-dir"
    " --untracked --submodule"
)
_REFUSED_LETTERS = {"grep": "Of", "blame": "S", "log": "OL", "ls-files": "X"}
# With these, `git log` shows what each commit changed.
_PATCH = (
    r"-[a-zA-Z]*[puUcW]"
    r"|--(patch|unified|cc|dd|word-diff|color-words|binary|remerge-diff|diff-merges|function-context|check)"
)
_FILTERS = "--list --contains: --merged? --no-merged? --points-at: --sort: --format:"
# These change things when given a name, unless they are asked for a list.
_LISTERS = {
    "branch": f"-alrv --all --remotes --verbose --show-current {_FILTERS}",
    "tag": f"-l -n? {_FILTERS}",
}
_PLAIN_QUERIES = (
    r"remote( -v| get-url [\w-]+)?|worktree list( --porcelain)?|stash list|reflog( -n? ?\d+| --oneline)*"
    r"|config (--get )?(user|core|remote|branch)\.[\w.-]+|"
)


def git_effects(words: Sequence[Word]) -> tuple[Effects, list[Word]]:
    """What it does, and the folders that `-C` takes it through."""
    outer = sort_arguments(words, _GLOBAL, mixed=False)
    name, rest = (outer.operands[0].text, outer.operands[1:]) if outer.operands else ("", ())
    only_looks = outer.listed and all(word.known for word in words) and _only_looks(name, rest)
    operands = sort_arguments(rest, "-SG: --grep: --author:").operands[name == "grep" :]
    paths = [_path_in(word) for word in operands] if name in _SHOW_CONTENTS else []
    return Effects("reads" if only_looks else "other", tuple(map(Touch, paths))), outer.values("-C")


def naming_query(words: Sequence[Word]) -> list[str] | None:
    """For a query that shows the text of files, the arguments that make git give only their names."""
    name, *rest = [word.text for word in sort_arguments(words, _GLOBAL, mixed=False).operands] or [""]
    if name == "grep":
        return [name, "--name-only", "-z", "--full-name", *rest]
    if name not in ("diff", "diff-tree", "show", "log") or "--name-only" in rest or "--name-status" in rest:
        return None
    if name == "log" and not any(re.match(_PATCH, word) for word in rest):
        return None
    return [name, "--name-only", "-z", "--no-renames", *(word for word in rest if word != "--check")]


def _only_looks(name: str, words: Sequence[Word]) -> bool:
    if name in _LISTERS:
        arguments = sort_arguments(words, _LISTERS[name])
        return arguments.listed and (not arguments.operands or arguments.has("-l", "--list"))
    if name in _SHOW_CONTENTS or re.fullmatch(_SHOW_NAMES, name):
        return not any(_is_refused(word.text, _REFUSED_LETTERS.get(name, "O")) for word in words)
    return bool(re.fullmatch(_PLAIN_QUERIES, " ".join((name, *(word.text for word in words)))))


def _is_refused(text: str, letters: str) -> bool:
    if text.startswith("--"):
        return text != "--" and any(option.startswith(text.partition("=")[0]) for option in _REFUSED.split())
    # What follows -S or -G is text to search for.
    flags = re.match(r"-[^SG]*[SG]?", text)
    return bool(flags and set(flags[0]) & set(letters))


def _path_in(word: Word) -> Word:
    """`HEAD:notes.txt` shows a file too."""
    revision = re.match(r"(?!\.*/)[^:]*:", word.text)
    return word.after(revision[0]) if revision else word
