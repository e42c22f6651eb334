"""The usual commands whose output is a number, whatever they read."""

import re
from collections.abc import Callable, Collection, Sequence

from clew.shell.options import sort_arguments
from clew.shell.syntax import Command, parse
from clew.shell.words import UnparseableError, Word, is_glob, literal

# Each is matched against a command's words, joined by spaces.
_COUNTERS = (
    r"true|nproc( --all)?|id -[ug]|wc -[clmw]|echo [\d.]+|seq( -?\d+){1,3}|pgrep( -[cfnox]+)? [^-\s]\S*"
    r"|date( -u)?( -d [^+\s]+)? \+(%-?\d?[sNYmdHMSjuy])+|stat (-c ?%[sY]|-f ?%[zm]) [^-\s]\S*"
    r"|git rev-list --count( [\w@][\w./@{}~^-]*)+|jq( -r)? ([\w.\[\]]+ ?\| ?)?length( [^-\s]\S*)?"
    r"|tr -(dc|cd) (0-9|\[:digit:\])"
)
_WHOLE_LINES = r"(head|tail)( -n ?\d+| -\d+)?|sort( -[nru]+)?"
_TRIMMERS = r"tr -d [^\0<]+|xargs"
_BEFORE_COLON = r"cut -d ?: -f ?1|awk -F ?: \{ ?print \$1 ?\}"
_BEFORE_SPACE = r"cut -d ?  -f ?1|awk \{ ?print \$1 ?\}"
_LONGEST = 500  # characters: it bounds the work on nested substitutions, each of which is parsed again
_GREP = "-acEFinPvwx -em:"


def prints_number(line: str, redefined: Collection[str], is_number: Callable[[Word], bool]) -> bool:
    """`redefined` are the names of functions and aliases, which could print anything."""
    if len(line) > _LONGEST:
        return False
    try:
        pipelines = [pipeline.commands for chain in parse(line) for pipeline in chain.pipelines]
    except UnparseableError:
        return False
    stages = ([_words(command, redefined, is_number) for command in commands] for commands in pipelines)
    return bool(pipelines) and all(map(_ends_in_number, stages))


def _words(command: Command, redefined: Collection[str], is_number: Callable[[Word], bool]) -> list[Word]:
    """Empty if they do not tell what it prints."""
    words = [literal("0") if not word.known and is_number(word) else word for word in command.words]
    # An error message, which can quote any text, must not join the output.
    outputs = [each.target.text for each in command.redirects if ">" in each.operator]
    if set(outputs) - {"/dev/null"} or any(word.splits or is_glob(word.pattern) for word in words):
        return []
    if any(each.operator.startswith("<") for each in command.redirects):
        words.append(literal("<"))  # it does not read what the stage before it prints
    return [] if words and words[0].text in redefined else words


def _ends_in_number(stages: Sequence[Sequence[Word]]) -> bool:
    remaining = [(" ".join(word.text for word in words), words) for words in stages]
    remaining = [(text, words) for text, words in remaining if not re.fullmatch(_WHOLE_LINES, text)]
    while remaining and re.fullmatch(_TRIMMERS, remaining[-1][0]):
        remaining.pop()
    match remaining:
        case [*_, (_, source), (field, _)] if re.fullmatch(_BEFORE_COLON, field):
            return _grep_prints(source, "-n")
        case [*_, (source_text, _), (field, _)] if re.fullmatch(_BEFORE_SPACE, field):
            return re.fullmatch(r"wc -[clmw]( [^-\s]\S*)?", source_text) is not None
        case [*_, (text, words)]:
            return re.fullmatch(_COUNTERS, text.removesuffix(" <")) is not None or _grep_prints(words, "-c")
    return False


def _grep_prints(words: Sequence[Word], option: str) -> bool:
    """A count or a line's number comes first only if there is no file name to put before it."""
    if not words or words[0].text != "grep":
        return False
    arguments = sort_arguments(words[1:], _GREP)
    files = arguments.operands if arguments.has("-e") else arguments.operands[1:]
    return arguments.listed and arguments.has(option) and len(files) <= 1
