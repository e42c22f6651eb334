"""Programs that run other programs, and what each of them would run."""

import re
from collections.abc import Sequence

from msgspec import Struct

from clew.shell.options import Arguments, sort_arguments
from clew.shell.syntax import Assignment, Redirect
from clew.shell.words import ANYTHING, UNKNOWN, Word, literal

SHELLS = ("bash", "rbash", "sh", "dash", "zsh", "ksh", "ash", "fish")
GIT_OPTIONS = "-Cc: --git-dir: --work-tree: --namespace: --config-env: --attr-source: --super-prefix:"

# These change how a command is run, and nothing about what it does.
_TRANSPARENT = {
    "builtin": "",
    "command": "-p",
    "nice": "-n: --adjustment: -0123456789",
    "noglob": "",
    "nohup": "",
    "stdbuf": "-ioe: --input: --output: --error:",
    "time": "-pvl -fo: --format: --output:",
    "timeout": "-v -ks: --kill-after: --signal: --foreground --preserve-status --verbose",
}
_UV = "-pw: --python: --with: --from: --project: --directory: --package: --extra: --group: --env-file:"
_WRAPPERS = _TRANSPARENT | {
    **dict.fromkeys(("busybox", "coproc", "setsid", "unbuffer", "chronic", "taskset", "chrt", "bunx"), ""),
    **dict.fromkeys(("poetry run", "pipenv run", "pdm run", "pipx run", "bundle exec", "yarn exec"), ""),
    **dict.fromkeys(("npx", "npm exec", "pnpm exec", "pnpm dlx"), "-pc: --package: --call:"),
    **dict.fromkeys(("uv run", "uvx"), _UV),
    **dict.fromkeys(("setarch", "linux32", "linux64", "eatmydata", "torsocks", "valgrind"), ""),
    "caffeinate": "-tw:",
    "choom": "-n: --adjust:",
    "chroot": "--userspec: --groups:",
    "conda run": "-np: --name: --prefix:",
    "doas": "-uC:",
    "env": "-uCSPa: --unset: --chdir: --split-string: --argv0:",
    "exec": "-a:",
    "fakeroot": "-lfisb: --lib: --faked:",
    "flock": "-wEc: --timeout: --wait: --conflict-exit-code: --command:",
    "ionice": "-cnp: --class: --classdata:",
    "jobs": "-x",
    "ltrace": "-aADeFlnopsuwx: --output:",
    "nsenter": "-tSG: -muinpCUTrw? --target: --setuid: --setgid:",
    "numactl": "-ipmNC: --interleave: --preferred: --membind: --cpunodebind: --physcpubind:",
    "pkexec": "--user:",
    "prlimit": "-po: -cdefilmnqrstuvxy? --pid: --output:",
    "setpriv": "--ruid: --euid: --rgid: --egid: --reuid: --regid: --groups: --inh-caps: --ambient-caps: "
    "--bounding-set: --securebits: --pdeathsig:",
    "strace": "-abeEIoOpPsSuUX: --output:",
    "sudo": "-ugpCDRTUrt: --user: --group: --prompt: --chdir: --chroot: --host: --role: --type:",
    "unshare": "-RwSG: --root: --wd: --setuid: --setgid: --map-user: --map-group: --propagation:",
    "watch": "-nq: --interval:",
    "xargs": "-adEIJLnPsRS: -eil? --replace? --arg-file: --delimiter: --max-args: --max-procs: --max-chars: "
    "--process-slot-var:",
    "xvfb-run": "-efnpsw: --error-file: --auth-file: --server-num: --server-args: --wait:",
}
RUNNERS = (*SHELLS, *(name for name in _WRAPPERS if " " not in name), "find")
"""The programs whose main use is to run another."""
_OWN_OPERAND = ("timeout", "flock", "taskset", "chrt", "chroot")


class Payload(Struct, frozen=True):
    command: tuple[Word, ...] | str
    """Words that are run as they are, or a command line for a shell."""
    assignments: tuple[Assignment, ...] = ()
    folder: Word | None = None
    transparent: bool = False


def program_name(word: Word) -> str:
    return word.text.rpartition("/")[2]


def payloads(words: Sequence[Word], redirects: Sequence[Redirect]) -> list[Payload]:
    name, rest = program_name(words[0]), words[1:]
    if rest and f"{name} {rest[0].text}" in _WRAPPERS:
        return _wrapped(f"{name} {rest[0].text}", rest[1:], bare=False)
    if name in _WRAPPERS:
        return _wrapped(name, rest, bare=name == words[0].text)
    if re.fullmatch(r"ld(-[\w.-]+)?\.so[\d.]*", name):  # the dynamic loader
        return [Payload(sort_arguments(rest, "--library-path: --preload: --argv0:", mixed=False).operands)]
    if name in SHELLS:
        return _shell(rest, redirects)
    if re.fullmatch(r"python[\d.]*", name):
        arguments = sort_arguments(rest, "-WXc:", mixed=False)
        return [Payload(arguments.operands)] if arguments.has("-m") else []
    match name:
        case "source" | ".":
            return _script_file(sort_arguments(rest, "", mixed=False).operands, redirects)
        case "eval":
            return [_joined(sort_arguments(rest, "", mixed=False).operands)]
        case "trap":
            return [Payload(action.text) for action in sort_arguments(rest, "").operands[:1]]
        case "alias":
            return [Payload(word.text.partition("=")[2] + ' "$@"') for word in rest if "=" in word.text]
        case "su" | "runuser" | "script":
            scripts = sort_arguments(rest, "-c: --command:").values("-c", "--command")
            return [Payload(script.text) for script in scripts]
        case "parallel":
            return [Payload((ANYTHING,))]
        case "hash" | "enable" | "mapfile" | "readarray" | "compgen":
            return [Payload((ANYTHING,))] if sort_arguments(rest, "").has("-p", "-f", "-C", "-W") else []
        case "find":
            return _find(rest)
        case "git":
            return _git(sort_arguments(rest, GIT_OPTIONS, mixed=False))
    return []


def _wrapped(name: str, words: Sequence[Word], *, bare: bool) -> list[Payload]:
    arguments = sort_arguments(words, _WRAPPERS[name], mixed=False)
    command = arguments.operands[name in _OWN_OPERAND :]
    if name == "setarch" and words and not words[0].text.startswith("-"):  # the architecture is optional
        command = sort_arguments(words[1:], "", mixed=False).operands
    # An unquoted expansion among the wrapper's own arguments could hold a whole command.
    hidden = [Payload((ANYTHING,))] if any(word.splits for word in words[: len(words) - len(command)]) else []
    transparent = bare and name in _TRANSPARENT and arguments.listed
    folders = arguments.values("--chdir", "--directory", {"env": "-C", "sudo": "-D"}.get(name, ""))
    match name:
        case "command" if arguments.has("-v", "-V"):
            return []
        case "jobs" if not arguments.has("-x"):
            return []
        case "time" if arguments.has("-o", "--output"):
            transparent = False
        case "watch":
            return [_joined(command), Payload(command), *hidden]
        case "flock" if command and command[0].text in ("-c", "--command"):
            return [_joined(command[1:]), *hidden]
        case "npx" | "npm exec" if scripts := arguments.values("-c", "--call"):
            return [_joined(scripts), *hidden]
        case "env" if scripts := arguments.values("-S", "--split-string"):
            return [Payload((literal("env"), *_split(scripts[0].text), *command)), *hidden]
        case "env" if command and command[0].text == "-":
            command = command[1:]
        case "sudo" if not command and arguments.has("-s", "-i"):
            command = (ANYTHING,)
        case "xargs" if command:
            marks = [mark.text or "{}" for mark in arguments.values("-I", "-i", "-J", "--replace")]
            command = _filled(command, marks[-1]) if marks else (*command, ANYTHING)
            transparent = bare and not arguments.options
    assignments = []
    while command and name in ("env", "sudo", "time", "coproc") and "=" in command[0].text:
        key = command[0].text.partition("=")[0]
        assignments.append(Assignment(key, command[0].after(f"{key}=")))
        hidden = [Payload((ANYTHING,))] if command[0].splits and name != "time" else hidden
        command = command[1:]
    return [Payload(command, tuple(assignments), folders[-1] if folders else None, transparent), *hidden]


def _shell(words: Sequence[Word], redirects: Sequence[Redirect]) -> list[Payload]:
    flags = ""
    first: list[Payload] = []
    remaining = list(words)
    while remaining and remaining[0].text.startswith(("-", "+")):
        option = remaining.pop(0).text
        if option in ("--version", "--help"):
            return []
        letters = "" if option.startswith("--") else option
        flags += letters
        if option in ("--rcfile", "--init-file"):
            first += _script_file(remaining[:1], ())
        del remaining[: letters.lower().count("o") + (option in ("--rcfile", "--init-file"))]
    if UNKNOWN in flags:
        return [Payload((ANYTHING,))]
    if "c" in flags:
        return first + [Payload(script.text) for script in remaining[:1]]
    return first + _script_file(() if "s" in flags else remaining, redirects)


def _script_file(words: Sequence[Word], redirects: Sequence[Redirect]) -> list[Payload]:
    """A script that a shell reads is taken for a program of that name, unless it is the standard input."""
    if words and not words[0].text.startswith(("/dev/", "/proc/")):
        return [Payload(tuple(words))]
    inputs = [redirect for redirect in redirects if redirect.operator.startswith("<")]
    if len(inputs) != 1 or inputs[0].descriptor or (words and words[0].text != "/dev/stdin"):
        return [Payload((ANYTHING,))]
    if inputs[0].operator == "<":
        return _script_file([inputs[0].target], ())
    return [Payload(inputs[0].target.text if inputs[0].operator.startswith("<<") else (ANYTHING,))]


def _find(words: Sequence[Word]) -> list[Payload]:
    found = []
    texts = [word.text for word in words]
    for start, text in enumerate(texts, start=1):
        if text in ("-exec", "-execdir", "-ok", "-okdir"):
            ends = (
                at
                for at in range(start, len(texts))
                if texts[at] == ";" or texts[at - 1 : at + 1] == ["{}", "+"]
            )
            command = _filled(words[start : next(ends, None)], "{}")
            found.append(Payload(command, folder=ANYTHING if text.endswith("dir") else None))
    return found


def _git(arguments: Arguments) -> list[Payload]:
    found = []
    for setting in arguments.values("-c", "--config-env"):
        key, _, value = setting.text.lower().partition("=")
        if key.startswith(("alias.", "include", "help.autocorrect", UNKNOWN)):
            found.append(Payload((ANYTHING,)))
        elif re.search(r"(pager|editor|command|external|fsmonitor|helper|program)$", key):
            found.append(Payload(setting.text[len(key) + 1 :].removeprefix("!") if value else ""))
    match [word.text for word in arguments.operands[:2]]:
        case ["submodule", "foreach"] | ["bisect", "run"]:
            found.append(_joined(sort_arguments(arguments.operands[2:], "", mixed=False).operands))
        case ["rebase", _]:
            scripts = sort_arguments(arguments.operands, "-x: --exec:").values("-x", "--exec")
            found += [Payload(script.text) for script in scripts]
    return found


def _split(text: str) -> list[Word]:
    """The words of `env -S`, whose quoting is its own."""
    return [ANYTHING] if re.search(r"""['"\\$#\0]""", text) else [literal(word) for word in text.split()]


def _joined(words: Sequence[Word]) -> Payload:
    return Payload(" ".join(word.text for word in words))


def _filled(words: Sequence[Word], mark: str) -> tuple[Word, ...]:
    return tuple(literal(word.text.replace(mark, UNKNOWN)) if mark in word.text else word for word in words)
