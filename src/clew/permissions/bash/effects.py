"""What the common programs do to files.

A command counts as reading or editing only if all its options are listed here, so the lists leave out
whatever writes elsewhere, runs a program, follows links or reads names from a file.
"""

import re
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from clew.shell.options import Arguments, sort_arguments
from clew.shell.words import Word, is_glob, literal

Kind = Literal["reads", "edits", "other"]


class Touch(Struct, frozen=True):
    path: Word
    changes: bool = False
    deep: bool = False
    """If it is a folder, all that it holds is read or removed."""
    in_target: bool = False
    """It is touched only if the target of a copy or move, its parent, is a folder."""


class Effects(Struct, frozen=True):
    kind: Kind
    """With "other" it may do more than touch these."""
    touches: tuple[Touch, ...] = ()


HERE = literal(".")

_HEAD = "-qvzfFr0123456789 -cn: --bytes: --lines: --quiet --verbose"
_GREP = (
    "-abcEFGhHiIlLnoPqrsUvwxzZ0123456789 -ABCefm: --regexp: --file: --include: --exclude: --exclude-dir:"
    " --color? --colour? --context: --after-context: --before-context: --max-count: --count --ignore-case"
    " --recursive --line-number --line-buffered --invert-match --word-regexp --only-matching --quiet --text"
    " --files-with-matches --files-without-match --extended-regexp --fixed-strings --no-filename --null"
)
_RIPGREP = (
    "-abcFHiIlnNoPqsSuUvwx0 -ABCdefgmMrtT: --regexp: --file: --glob: --iglob: --type: --type-not: --color:"
    " --context: --after-context: --before-context: --max-count: --max-depth: --max-columns: --sort: --count"
    " --files --files-with-matches --files-without-match --hidden --no-ignore --no-heading --heading --json"
    " --line-number --ignore-case --smart-case --fixed-strings --word-regexp --only-matching --multiline"
    " --invert-match --count-matches --no-filename --with-filename --column --pcre2 --no-messages"
)
# Every operand of these is a file that they read.
_READERS = {
    "cat": "-AbeEnstTuv --number --show-all",
    "cmp": "-bls -in:",
    "comm": "-123",
    "cut": "-sn -bcdf: --delimiter: --fields: --characters: --complement",
    "diff": "-abBcEiNpqrstuwy -CUWx: --brief --recursive --unified? --color? --exclude: --side-by-side",
    "du": "-abchkmsx -d: --max-depth: --exclude: --summarize --human-readable --apparent-size",
    "file": "-bi --mime --mime-type",
    "head": _HEAD,
    "ls": "-1aAbBcCdfFgGhiklmnopqQrRsStuUvxX --all --color? --sort: --time-style: --group-directories-first",
    "nl": "-bnsvw:",
    "od": "-abcdovx -AjNt:",
    "readlink": "-efmn",
    "realpath": "-emqs",
    "sort": "-bdfghMnrsuVz -kt: --key: --unique --reverse --numeric-sort",
    "stat": "-Lft -c: --format: --printf:",
    "tail": _HEAD,
    "tree": "-adfFhips -ILP: --dirsfirst --noreport --gitignore",
    "uniq": "-cdiu -fsw:",
    "wc": "-clLmw --lines --words --bytes --chars",
    **dict.fromkeys(("md5sum", "sha1sum", "sha256sum", "shasum", "tac", "rev"), ""),
}
_EDITORS = {
    "cp": "-afinprRuv -t: --recursive --force --target-directory:",
    "mkdir": "-pv -m: --parents",
    "mv": "-finuv -t: --force --target-directory:",
    "rm": "-dfirRv --recursive --force",
    "rmdir": "-v",
    "touch": "-acm -dt:",
}
_SED = "-nErsuz -ef: -i? --quiet --silent --regexp-extended --expression: --file: --in-place?"
_JQ = "-acCejMnrRsS --raw-output --compact-output --slurp --sort-keys --tab"
# These open no file, whatever their arguments.
_INERT = ("echo", "pwd", "true", "false", ":", "exit", "sleep", "seq", "tr", "basename", "dirname")
_ABOUT_THE_MACHINE = ("which", "type", "whoami", "id", "uname", "nproc")
# Never approved unasked, but known well enough for rules on paths to apply.
_OTHER_READERS = (
    r"less|more|bat|xxd|hexdump|strings|base(32|64)|[gm]?awk|paste|join|column|fold|zcat|yq|source|\."
)
_OTHER_WRITERS = {"tee": "", "truncate": "-rs:", "shred": "-ns:", "unlink": "", "chmod": "", "chown": ""}
# The options that point a program at a place to write.
_POINTERS = {
    "git": ("--git-dir", "--work-tree"),
    "make": ("-C", "--directory"),
    "npm": ("--prefix",),
    "patch": ("-d", "--directory", "-o", "--output"),
    "unzip": ("-d",),
    "curl": ("-o", "--output"),
    "wget": ("-O", "-P"),
    "sort": ("-o", "--output"),
}
_STRICT_MODE = r"([-+][eux]*(o (pipefail|errexit))? ?)+"
_FIND_ACTIONS = r"-(exec|execdir|ok|okdir|delete|fprint.*|fls|files0-from|follow|f|\w*L\w*)"

_SED_ADDRESS = r"(\d+|\$|/([^/\\\n\[]|\\.|\[[^]/\\\n\[]+\])*/)"
_SED_CHARACTER = r"((?!(?P=mark))[^\\\n])"
_SED_REPLACE = (
    rf"s(?P<mark>[/|#,@])((?!\[){_SED_CHARACTER}|\\.|\[((?![]\[]){_SED_CHARACTER})+\])*(?P=mark)"
    rf"({_SED_CHARACTER}|\\.)*(?P=mark)[gipI\d]*"
)
# Printing, deleting and substituting: the other commands can write files or run programs.
_SED_SCRIPT = rf"(({_SED_ADDRESS}(,({_SED_ADDRESS}|\+\d+))?)?!?([pdq=]|{_SED_REPLACE})(; *|$))+"


def effects(name: str, words: Sequence[Word]) -> Effects:
    """`words` are the arguments of the program `name`."""
    if name in _INERT:
        return Effects("reads")
    found = _effects(name, words)
    if all(word.known or word.source == "$?" for word in words):
        return found
    return Effects("other", found.touches)  # an expansion could turn out to be an option


def worked_on(name: str, words: Sequence[Word]) -> Sequence[Word]:
    """The places that a program is pointed at, where it may change files that it does not name."""
    texts = [word.text for word in words]
    if name == "find" and "-delete" in texts:
        return [touch.path for touch in _effects(name, words).touches]
    if name == "perl" and any(re.match(r"-[0-9alnpw]*i", text) for text in texts):
        return sort_arguments(words, "-eE: -i?").operands
    if options := _POINTERS.get(name):
        arguments = sort_arguments(words, " ".join(f"{option}:" for option in options))
        return arguments.values(*options)
    return ()


def _effects(name: str, words: Sequence[Word]) -> Effects:
    texts = [word.text for word in words]
    if name in _READERS:
        return _reader(name, sort_arguments(words, _READERS[name]))
    if name in _EDITORS:
        return _editor(name, sort_arguments(words, _EDITORS[name]))
    if name in _OTHER_WRITERS:
        operands = sort_arguments(words, _OTHER_WRITERS[name]).operands[name.startswith("ch") :]
        return Effects("other", tuple(Touch(word, changes=True) for word in operands))
    if re.fullmatch(_OTHER_READERS, name):
        return Effects("other", tuple(map(Touch, sort_arguments(words, "").operands)))
    match name:
        case "grep" | "egrep" | "fgrep" | "rg":
            return _search(name, sort_arguments(words, _RIPGREP if name == "rg" else _GREP))
        case "sed":
            return _sed(sort_arguments(words, _SED))
        case "jq":
            arguments = sort_arguments(words, _JQ)
            loads = any(
                re.search(r"\b(import|include|env|ENV)\b", word.text) for word in arguments.operands[:1]
            )
            return _reading(arguments.listed and not loads, arguments.operands[1:])
        case "find":
            roots = [
                word for before, word in zip(["", *texts], words, strict=False) if _is_root(before, word)
            ]
            return _reading(not any(re.fullmatch(_FIND_ACTIONS, text) for text in texts), roots or [HERE])
        case "ln" | "install" | "rsync":
            return Effects("other", _editor("cp", sort_arguments(words, "-mt:")).touches)
        case "tar" | "zip":
            return Effects("other", tuple(map(Touch, sort_arguments(words, "--exclude: -x?").operands)))
        case "dd":
            files = [word for word in words if word.text.startswith(("if=", "of="))]
            return Effects(
                "other", tuple(Touch(word.after(word.text[:3]), word.text[0] == "o") for word in files)
            )
        case "cd":
            # Where it leads is judged as a read.
            return _reading(len(words) == 1 and not texts[0].startswith("-"), words)
        case "test" | "[" | "printf":
            return _reading(not any(text.startswith("-v") for text in texts), ())
        case "command":
            return _reading(texts[:1] in (["-v"], ["-V"]), ())
        case "date":
            return _reading(all(re.fullmatch(r"\+.*|-[uR]|-I\w*", text) for text in texts), ())
        case "set":
            return _reading(bool(re.fullmatch(_STRICT_MODE, " ".join(texts))), ())
    return _reading(name in _ABOUT_THE_MACHINE, ())


def _reading(only_reads: bool, paths: Sequence[Word], *, deep: bool = False) -> Effects:
    touches = tuple(Touch(path, deep=deep) for path in paths if path.text != "-")
    return Effects("reads" if only_reads else "other", touches)


def _reader(name: str, arguments: Arguments) -> Effects:
    operands = arguments.operands or ((HERE,) if name in ("ls", "du", "tree") else ())
    if name == "uniq" and len(operands) > 1:
        return Effects("other", (Touch(operands[0]), Touch(operands[1], changes=True)))
    may_write = name == "uniq" and any(is_glob(word.pattern) for word in operands)
    return _reading(arguments.listed and not may_write, operands, deep=name == "diff")


def _search(name: str, arguments: Arguments) -> Effects:
    has_pattern = not arguments.has("-e", "--regexp", "-f", "--file", "--files")
    deep = name == "rg" or arguments.has("-r", "-R", "--recursive")
    paths = arguments.operands[has_pattern:] or ((HERE,) if deep else ())
    return _reading(arguments.listed, (*paths, *arguments.values("-f", "--file")), deep=deep)


def _editor(name: str, arguments: Arguments) -> Effects:
    kind: Kind = "edits" if arguments.listed else "other"
    if name not in ("cp", "mv"):
        return Effects(
            kind, tuple(Touch(word, changes=True, deep=name == "rm") for word in arguments.operands)
        )
    given = arguments.values("-t", "--target-directory")
    sources = arguments.operands if given else arguments.operands[:-1]
    targets = given or arguments.operands[-1:]
    arrivals = [_inside(target, source) for target in targets for source in sources]
    return Effects(
        kind,
        (
            *(Touch(source, changes=name == "mv", deep=True) for source in sources),
            *(Touch(target, changes=True) for target in targets),
            *(Touch(arrival, changes=True, in_target=True) for arrival in arrivals),
        ),
    )


def _inside(folder: Word, source: Word) -> Word:
    """Where a source lands, if the target is a folder."""
    text, pattern = (each.rstrip("/").rpartition("/")[2] for each in (source.text, source.pattern))
    return Word(folder.source, f"{folder.text}/{text}", f"{folder.pattern}/{pattern}")


def _sed(arguments: Arguments) -> Effects:
    # BSD sed takes an empty backup suffix as a word of its own.
    operands = [word for word in arguments.operands if word.text]
    scripts = arguments.values("-e", "--expression")
    if not scripts and not arguments.has("-f", "--file"):
        scripts, operands = operands[:1], operands[1:]
    suffixes = arguments.values("-i", "--in-place")
    is_plain = (
        arguments.listed
        and not arguments.has("-f", "--file")
        and all(re.fullmatch(_SED_SCRIPT, script.text) for script in scripts)
        and all(suffix.text in ("", ".bak", ".orig") for suffix in suffixes)
    )
    if not suffixes:
        return _reading(is_plain, operands)
    return Effects("edits" if is_plain else "other", tuple(Touch(word, changes=True) for word in operands))


def _is_root(before: str, word: Word) -> bool:
    """Whether an argument of `find` could be a place to search, rather than a test or its value."""
    return not re.fullmatch(r"-.*|[()!;]", word.text, re.DOTALL) and not re.fullmatch(r"-[a-z]{4,}", before)
