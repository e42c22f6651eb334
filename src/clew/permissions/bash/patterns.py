"""The patterns of Bash rules. Allowing takes a command as written; forbidding takes every spelling of it."""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache

from clew.permissions.bash.effects import effects
from clew.permissions.decision import Decision
from clew.permissions.rules import Rule, alternatives, fits, matches
from clew.shell.options import sort_arguments
from clew.shell.runs import Run
from clew.shell.words import UNKNOWN, Word, is_glob
from clew.shell.wrappers import GIT_OPTIONS

# These change how a program reports or which target it builds for, and cannot name code for it to load.
_SAFE_VARIABLES = (
    r"CI|DEBUG|VERBOSE|TZ|TERM|COLUMNS|LINES|LANG|LANGUAGE|LC_[A-Z]+|(NO|FORCE)_COLOR|CLICOLOR(_FORCE)?"
    r"|(NODE|RAILS)_ENV|RUST_(BACKTRACE|LOG)|CARGO_TERM_COLOR|GOOS|GOARCH|CGO_ENABLED"
    r"|PYTHON(UNBUFFERED|DONTWRITEBYTECODE|HASHSEED|UTF8)"
)
_EXACT_ONLY = ("watch", "setsid", "ionice", "flock")
# Given a prefix rule, these could be made to do anything.
_OPEN_ENDED = (
    r"(python|pypy|node|ruby|perl|php|lua)[\d.]*|deno|awk|sed|find|ssh|curl|wget|dd|rm|mv|cp|tee|ch(mod|own)"
)
_WITH_SUBCOMMANDS = (
    r"git|gh|npm|pnpm|yarn|bun|uv|pip3?|poetry|cargo|go|docker|kubectl|terraform|make|just|dotnet"
)
_OPERATOR = r"\s*(?:&&|\|\|?|;)\s*"
_INNER_SPACE = "\1"  # keeps the one word `'npm test'` from matching the two
_MAX_SHOWN = 60
_MAX_LEADING_OPTIONS = 32


def is_safe_variable(name: str) -> bool:
    return bool(re.fullmatch(_SAFE_VARIABLES, name))


def allows(specifier: str, run: Run) -> bool:
    is_exact = len(alternatives(specifier)[0]) == 1
    is_acting_find = run.program == "find" and (
        run.inner or any(word.text == "-delete" for word in run.words)
    )
    if not is_exact and (is_acting_find or run.program in _EXACT_ONLY):
        return False
    # `timeout *` must not approve whatever follows it, while `timeout 60 pytest *` names its command.
    if run.transparent and not all(inner.program and inner.program in specifier for inner in run.inner):
        return False
    variables = [f"{each.name}={each.value.source}" for each in run.assignments]
    unquoted = [word.text.replace(" ", _INNER_SPACE) for word in run.words]
    forms = [[*variables, *words] for words in (unquoted, [word.source for word in run.words])]
    if all(is_safe_variable(each.name) for each in run.assignments):
        forms += [form[len(variables) :] for form in forms]
    elif not is_exact and not all(f"{each.name}=" in specifier for each in run.assignments):
        return False
    return any(matches(specifier, " ".join(form)) for form in forms)


def allows_line(specifier: str, line: str) -> bool:
    """A rule with no wildcard may spell out a whole compound line."""
    return alternatives(specifier) == [[line.strip()]]


def exact_rule(command: str) -> str:
    return "Bash({})".format(command.strip().replace("*", "\\*"))


def suggested_rule(run: Run) -> str:
    """The narrowest rule that also covers the same command with other arguments."""
    variables = [
        f"{each.name}={each.value.source}" for each in run.assignments if not is_safe_variable(each.name)
    ]
    sources = [word.source for word in run.words]
    length = 2 if re.fullmatch(_WITH_SUBCOMMANDS, run.program or "") else 1
    if sources[1:2] in (["run"], ["exec"], ["-m"]) or run.program == "gh":
        length = 3
    elif re.fullmatch(_OPEN_ENDED, run.program or "") or run.inner:
        length = 0
    prefix = [source for source in sources[:length] if re.fullmatch(r"-m|[\w./][\w./:@-]*", source)]
    if variables or not length or len(prefix) < length:
        return exact_rule(" ".join((*variables, *sources)))
    return f"Bash({' '.join(prefix)} *)"


def objection(rule: Rule, line: str, every: Sequence[Run]) -> Decision | None:
    """A deny or ask rule's answer to a line. Where it might apply, but that cannot be known yet, it asks."""
    specifier = rule.specifier or "*"
    if re.search(r"[|&;<>]", specifier) and matches(specifier, line.strip()):
        return rule.decision
    if not (parts := _parts(specifier)):
        return None
    suspects = [(part, [run for run in every if _may_concern(part, run)]) for part in parts]
    if all(any(_matches(part, run) for run in runs) for part, runs in suspects):
        return rule.decision
    doubts = [next(filter(None, (_doubt(part, run) for run in runs)), None) for part, runs in suspects]
    return Decision("ask", f"{doubts[0]}, and {rule.written.text} may apply") if all(doubts) else None


def programs_named(specifier: str) -> set[str]:
    """As written, with a folder or without."""
    first_words = (re.split(r" |:\*$", each)[0] for part in _parts(specifier) for each in part)
    return {word for word in first_words if word and not re.search(r"[*=\0]", word)}


def shown(text: str) -> str:
    text = " ".join(text.split())
    return f"`{text}`" if len(text) <= _MAX_SHOWN else f"`{text[:_MAX_SHOWN]}…`"


@lru_cache(maxsize=1024)
def _parts(specifier: str) -> list[list[str]]:
    """Each command of a rule such as `curl * | sh`, as written, unquoted and without its folder."""
    parts = []
    for part in filter(None, re.split(_OPERATOR, specifier)):
        spellings = {part}
        with suppress(ValueError):
            spellings.add(" ".join(shlex.split(part.replace("\\*", "\\\\*"))))
        parts.append(sorted(spellings | {re.sub(r"^[^\s*=]*/(?=[^\s*])", "", each) for each in spellings}))
    return parts


def _may_concern(specifiers: Sequence[str], run: Run) -> bool:
    """A quick test that spares most commands the rest: the rule's first word has to appear somewhere."""
    if run.program is None or run.assignments:
        return True
    text = " ".join(f"{word.text} {word.source}" for word in run.words).lower()
    return any(alternatives(each)[0][0].partition(" ")[0].lower() in text for each in specifiers)


def _matches(specifiers: Sequence[str], run: Run) -> bool:
    return any(matches(each, text) for text in _spellings(run) if text for each in specifiers)


def _doubt(specifiers: Sequence[str], run: Run) -> str | None:
    """Why a command that a rule does not name may still be the one that it means."""
    if run.program is None and run.computes and not run.words[0].substitutions:
        return f"bash evaluates {shown(run.words[0].source)}, whose value could run anything"
    if run.program is None or _could_match(specifiers, run):
        return "what it runs cannot be known beforehand"
    for program, arguments in _invocations(run):
        texts = [word.text for word in arguments]
        if any(_matches_in_any_order(each, program, texts) for each in specifiers):
            return "its options differ only in order"
    if any(_matches(specifiers, Run(words)) for words in _possible_commands(specifiers, run)):
        return f"{shown(run.program)} may run the command in its arguments"
    return None


def _matches_in_any_order(specifier: str, program: str, arguments: Sequence[str]) -> bool:
    """`rm -rf *` is meant for `rm -f -r a` too, and `git push --force *` for `git push origin --force`."""
    is_open = specifier.endswith("*")
    name, *wanted = re.sub(r"[ :]\*$", "", specifier).split(" ")
    if name != program or any(each.startswith("*") for each in wanted):
        return False
    (wanted_options, wanted_operands), (options, operands) = _sorted(wanted), _sorted(arguments)
    if len(operands) < len(wanted_operands):
        return False
    if not is_open and (len(options), len(operands)) != (len(wanted_options), len(wanted_operands)):
        return False
    has_options = all(any(matches(each, option) for option in options) for each in wanted_options)
    return has_options and all(map(matches, wanted_operands, operands))


def _sorted(arguments: Sequence[str]) -> tuple[set[str], list[str]]:
    """The options, with each of a cluster such as `-rf` by itself, and the operands."""
    options: set[str] = set()
    for text in arguments:
        if re.fullmatch(r"-[A-Za-z]{2,4}", text):
            options.update(f"-{letter}" for letter in text[1:])
        elif text.startswith("-") and text != "--":
            options.add(text)
    return options, [text for text in arguments if not text.startswith("-")]


def _possible_commands(specifiers: Sequence[str], run: Run) -> Iterator[tuple[Word, ...]]:
    """What a wrapper that Clew does not know might run, as in `mise exec -- git push`.

    A rule of one word is looked for only after `--`, or `docker rm` and `apt install curl` would ask.
    """
    if run.inner or run.program in (None, "git") or effects(run.program or "", run.words[1:]).kind != "other":
        return
    is_specific = all(re.match(r"[^\s*]+ [^\s*]", each) for each in specifiers)
    for index, word in enumerate(run.words[:_MAX_LEADING_OPTIONS], start=1):
        if is_specific or word.text == "--":
            yield run.words[index:]


def _spellings(run: Run) -> Iterator[str]:
    variables = [f"{each.name}={each.value.text}" for each in run.assignments]
    yield " ".join((*variables, *(word.text for word in run.words)))
    yield " ".join(word.source for word in run.words)
    for program, arguments in _invocations(run):
        yield " ".join((program, *(word.text for word in arguments)))


def _invocations(run: Run) -> Iterator[tuple[str, Sequence[Word]]]:
    """The program under each of its names, with and without the options that precede a subcommand."""
    if not run.program:
        return
    arguments = run.words[1:]
    # Some file systems would find `GIT`.
    name = re.sub(r"^git-", "git ", run.program.lower())
    starts = {0}
    if name == "git":
        starts.add(len(_git_options(run)))
    else:
        for index, word in enumerate(arguments[:_MAX_LEADING_OPTIONS]):
            if index in starts and word.text.startswith(("-", "+")):
                starts |= {index + 1} if "=" in word.text else {index + 1, index + 2}
    for program in {run.words[0].text.rpartition(UNKNOWN)[2], run.program, name}:
        yield from ((program, arguments[start:]) for start in starts)


def _could_match(specifiers: Sequence[str], run: Run) -> bool:
    mentioned = [word.rstrip(":*") for specifier in specifiers for word in specifier.split()[1:]]
    forms = [pieces for specifier in specifiers for pieces in alternatives(specifier)]
    for program, arguments in _invocations(run):
        # An unquoted expansion may come to no word at all.
        solid = [word for word in arguments if not word.splits or word.text.strip(UNKNOWN)]
        for words in (arguments, solid):
            text = " ".join((program, *(_at_worst(word, mentioned) for word in words)))
            if any(_overlap(pieces, text.split(UNKNOWN)) for pieces in forms):
                return True
    # Among git's own options, an expansion could hold the subcommand.
    is_open = run.program == "git" and any(word.splits for word in _git_options(run))
    return is_open and any(_overlap(pieces, ["git ", ""]) for pieces in forms)


def _git_options(run: Run) -> Sequence[Word]:
    """The arguments before the subcommand."""
    rest = sort_arguments(run.words[1:], GIT_OPTIONS, mixed=False).operands
    return run.words[1 : len(run.words) - len(rest)]


def _at_worst(word: Word, mentioned: Sequence[str]) -> str:
    """A glob could find a file that is named like one of the rule's words."""
    if not is_glob(word.pattern):
        return word.text
    candidates = [each for each in mentioned if each and each.count("/") == word.text.count("/")]
    return next((each for each in candidates if fnmatchcase(each, word.text)), word.text)


def _overlap(first: list[str], second: list[str]) -> bool:
    """Whether some text fits both, each being literal pieces with anything between them."""
    if len(first) == 1 or len(second) == 1:
        return fits(first, second[0]) if len(second) == 1 else fits(second, first[0])
    starts = first[0].startswith(second[0]) or second[0].startswith(first[0])
    return starts and (first[-1].endswith(second[-1]) or second[-1].endswith(first[-1]))
