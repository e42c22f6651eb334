"""Where bash could run a value as code.

Bash evaluates a value that is used as a number or as a variable's name, and runs any substitution that it
finds in a subscript there: `x='a[$(make)]'; echo $((x))` runs make. Such a value can be built in any way, so
this looks for proof of the opposite: that every value which reaches such a place is a number or a plain name.
The order of commands is ignored. A variable that the line never sets is the user's own, and is believed.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

from clew.shell.counters import prints_number
from clew.shell.options import sort_arguments
from clew.shell.syntax import Assignment, assignment
from clew.shell.words import ANYTHING, UNKNOWN, Expansion, Word, is_glob

if TYPE_CHECKING:
    from clew.shell.runs import Run

_DECLARE = ("declare", "typeset", "local", "export", "readonly")
_SUBSTITUTION = r"\$\(|`"
# The variables that bash itself takes for code, each with the values that would be.
_CODE_VARIABLES = {
    r"BASH_(CMDS|ALIASES|FUNC_.*)|PROMPT_COMMAND": r"",
    r"PS\d|BASH_ENV": rf"{_SUBSTITUTION}|\\[0-7]|\0|^/(dev|proc)/",
    r"ENV": rf"{_SUBSTITUTION}|^/(dev|proc)/",
}
_INTEGERS = ("RANDOM", "SRANDOM", "OPTIND", "HISTCMD", "SECONDS", "BASHPID", "MAILCHECK")
# Bash fills these with text that the line can choose.
_SET_BY_BASH = r"\d+|[@*_-]|REPLY|OPTARG|MAPFILE|(OLD)?PWD|DIRSTACK|FUNCNAME|BASH(_(?!VERSINFO)\w+)?"
_PARAMETER = r"(?s)(?P<prefix>[#!](?=[\w@*]))?(?P<name>\w+|[@*#?$!-])(?P<all>\[[@*]\])?(?P<rest>.*)"
_EVALUATING_TEST = r"\s-(eq|ne|[lg][te]|v)\s"
_NUMBER, _NAME = r"[\d\s.,:(){}+/%\1-]*", r"[\w\s(){},\1]*"
_PROVED = "\1"  # stands for an expansion that is proved harmless
_MOST_ROUNDS = 20  # each follows values one assignment further


def hidden_code(every: Sequence["Run"]) -> str | None:
    """The first piece of a line, as typed, by which bash could come to run a value."""
    line = _Line(every)
    return next((source for run in every for source in line.doubts(run)), None)


def variables_set(run: "Run") -> Iterator[Assignment]:
    yield from run.assignments
    if run.program in _DECLARE:
        yield from filter(None, map(assignment, run.words))
    yield from (Assignment(word.text.partition("[")[0], ANYTHING) for word in _read_into(run))
    for expansion in _nested(run.expansions):
        default = re.match(r"(?s)(\w+)(\[.*\])?:?=", expansion.body.text)
        if default and expansion.kind == "parameter":
            yield Assignment(default[1], ANYTHING)


class _Proof:
    """Which expansions are sure to give only the characters of one pattern."""

    def __init__(self, allowed: str, line: "_Line") -> None:
        self._allowed, self._line = allowed, line
        self._unproved: set[str] = set()
        for _ in range(_MOST_ROUNDS):
            failing = {each.name for each in line.assignments if not self.fits(each.value)}
            if failing <= self._unproved:
                return
            self._unproved |= failing
        self._unproved = {each.name for each in line.assignments}

    def holds_for(self, variable: str) -> bool:
        if self._line.sets_any_variable or variable in self._unproved:
            return False
        return not re.fullmatch(_SET_BY_BASH, variable)

    def fits(self, word: Word) -> bool:
        return re.fullmatch(self._allowed, self.shape(word)) is not None

    def shape(self, word: Word) -> str:
        """Its text, in which UNKNOWN is left only for the expansions that are not proved."""
        first, *pieces = word.text.split(UNKNOWN)
        if len(pieces) != len(word.expansions):
            return word.text
        marks = (_PROVED if self._covers(expansion) else UNKNOWN for expansion in word.expansions)
        return first + "".join(mark + piece for mark, piece in zip(marks, pieces, strict=True))

    def _covers(self, expansion: Expansion) -> bool:
        match expansion.kind:
            case "arithmetic":
                return True
            case "command":
                return prints_number(expansion.body.text, self._line.functions, self.fits)
            case "copy":
                return self.fits(expansion.body)
        if not (parameter := re.fullmatch(_PARAMETER, self.shape(expansion.body))):
            return False
        if parameter["prefix"] == "!":  # the indexes of an array, which only `declare -A` makes text
            is_indexed = self._line.is_indexed(parameter["name"])
            return bool(parameter["all"]) and not parameter["rest"] and is_indexed
        # After a subscript, only a default or a replacement adds text of its own.
        rest = re.sub(r"^\[[^][]*\]", "", parameter["rest"])
        adds_nothing = rest.startswith(("#", "%")) or re.fullmatch(self._allowed, rest) is not None
        # The elements of an array are joined by the first character of IFS.
        sources = (parameter["name"], "IFS") if parameter["all"] else (parameter["name"],)
        return parameter["prefix"] == "#" or (adds_nothing and all(map(self.holds_for, sources)))


class _Line:
    def __init__(self, every: Sequence["Run"]) -> None:
        self._every = every
        self.assignments = [each for run in every for each in variables_set(run)]
        self.functions = {run.function for run in every} | {
            word.text.partition("=")[0] for run in every if run.program == "alias" for word in run.words
        }

    @cached_property
    def sets_any_variable(self) -> bool:
        exported = (word for run in self._every if run.program == "export" for word in run.words)
        return any(not (word.known or assignment(word)) for word in exported)

    def is_indexed(self, array: str) -> bool:
        return array not in self._declared("A") and not re.fullmatch(_SET_BY_BASH, array)

    def doubts(self, run: "Run") -> Iterator[str]:
        for expansion in _nested(run.expansions):
            if not self._is_safe_expansion(expansion):
                yield expansion.body.source
        yield from (each.name for each in variables_set(run) if not self._is_safe_assignment(each))
        yield from (word.source for word in self._doubtful_arguments(run))

    @cached_property
    def _numbers(self) -> _Proof:
        return _Proof(_NUMBER, self)

    @cached_property
    def _names(self) -> _Proof:
        return _Proof(_NAME, self)

    @cached_property
    def _declarations(self) -> dict[str, set[str]]:
        """For each option of `declare`, the variables that it is given for."""
        found: dict[str, set[str]] = {}
        for run in self._every:
            if run.program in _DECLARE:
                arguments = sort_arguments(run.words[1:], "")
                names = {re.split(r"\W", word.text)[0] for word in arguments.operands}
                for option, _ in arguments.options:
                    found.setdefault(option[1:], set()).update(names)
        return found

    def _declared(self, option: str) -> Collection[str]:
        return self._declarations.get(option, ())

    @cached_property
    def _arrays(self) -> set[str]:
        """The variables that may be arrays."""
        arrays = {each.name for each in self.assignments if each.value.text[:1] == "(" or each.is_partial}
        arrays |= {each.name for each in self.assignments if each.value is ANYTHING}
        computed = (each.body.text for run in self._every for each in _nested(run.expansions))
        arrays |= {name for text in computed for name in re.findall(r"\b(\w+)\[", text)}
        return arrays.union(self._declared("a"), self._declared("A"), ("PIPESTATUS", "GROUPS", "COPROC"))

    @cached_property
    def _looks_contrived(self) -> bool:
        """Whether the line has a `[`, an escape that could be one, or an option or assignment as a value."""
        if any(re.match(r"\s*-[vp]|\w+=", each.value.text) for each in self.assignments):
            return True
        words = [word for run in self._every for word in run.words[1:]]
        words += [each.value for each in self.assignments]
        words += [each.target for run in self._every for each in run.redirects]
        words += [each.body for word in words for each in word.expansions if each.kind == "copy"]
        return any(re.search(r"\[|\\[xu0-7]", word.text) for word in words)

    def _is_safe_expansion(self, expansion: Expansion) -> bool:
        body = expansion.body
        if expansion.kind != "parameter":
            return expansion.kind != "arithmetic" or self._is_safe_arithmetic(body)
        if not (parameter := re.fullmatch(_PARAMETER, body.text)):
            return False
        rest = parameter["rest"]
        only_lists = (parameter["all"] or "") + rest in ("*", "@", "[*]", "[@]")
        is_indirect = parameter["prefix"] == "!" and not only_lists
        if is_indirect and ("=" in rest or not self._names.holds_for(parameter["name"])):
            return False
        is_computed = re.match(r"\[|:[^-=?+]", rest)  # a subscript, or the offset of a substring
        return not is_computed or self._is_safe_arithmetic(body.after(body.text[: parameter.start("rest")]))

    def _is_safe_assignment(self, each: Assignment) -> bool:
        for name, value in _CODE_VARIABLES.items():
            if re.fullmatch(name, each.name) and re.search(value, each.value.text):
                return False
        is_integer = each.name in _INTEGERS or each.name in self._declared("i")
        evaluated = (*each.subscripts, each.value) if is_integer else each.subscripts
        return all(map(self._is_safe_arithmetic, evaluated))

    def _is_safe_arithmetic(self, word: Word) -> bool:
        return self._is_safe_expression(self._numbers.shape(word))

    def _is_safe_expression(self, shape: str) -> bool:
        text = re.sub(r"""["'\\]""", "", shape)
        # `x$i` is the name of some other variable.
        if re.search(r"[\0$`]|\b[A-Za-z_]\w*\x01", text):
            return False
        return all(map(self._numbers.holds_for, re.findall(r"\b[A-Za-z_]\w*", text)))

    def _is_safe_name(self, word: Word) -> bool:
        if "[" in word.text:
            name = word.text.partition("[")[0]
            return UNKNOWN not in name and self._is_safe_arithmetic(word.after(name))
        return not is_glob(word.pattern) and (word.known or UNKNOWN not in self._names.shape(word))

    def _doubtful_arguments(self, run: "Run") -> Iterator[Word]:
        arguments = run.words[1:]
        # A name that is not written out could be that of any variable.
        yield from (word for word in _read_into(run) if not (word.known and self._is_safe_name(word)))
        match run.program:
            case "let":
                yield from (w for w in arguments if is_glob(w.pattern) or not self._is_safe_arithmetic(w))
            case "unset":
                yield from (word for word in arguments if not self._is_safe_name(word))
            case "[[":
                yield from (word for word in arguments if not self._is_safe_condition(word))
            case "[" | "test" | "printf" | "wait" | "read" | "mapfile" | "readarray":
                yield from self._possible_names(run)
            case program if program in _DECLARE:
                yield from (word for word in arguments if not self._is_safe_declaration(program, word))

    def _is_safe_condition(self, test: Word) -> bool:
        """`[[ ]]` evaluates both sides of a comparison of numbers, and the name after `-v`."""
        if not re.search(_EVALUATING_TEST, test.text):
            return True
        shape = self._numbers.shape(test)
        has_quoted_operator = "\\&" in test.pattern or "\\|" in test.pattern
        for clause in [shape] if has_quoted_operator else re.split(r"&&|\|\|", shape):
            is_lookup = re.fullmatch(r"[\s!(]*-v \w+[\s)\]]*", clause)
            if re.search(_EVALUATING_TEST, clause) and not (is_lookup or self._is_safe_expression(clause)):
                return False
        return True

    def _possible_names(self, run: "Run") -> Iterator[Word]:
        """The name after `-v`, and a value that could itself turn out to be such an option with its name."""
        is_test = run.program in ("[", "test")
        for before, word in pairwise(run.words[:2] if run.program == "printf" else run.words):
            may_be_option = word.splits or is_glob(word.pattern) or not before.known
            if run.program in ("printf", "wait") and len(run.words) > 2:
                may_be_option |= word.text.lstrip("-").startswith(UNKNOWN)
            # `[ $x = y ]` is too common to doubt in a line that shows no sign of building a subscript.
            is_name = (is_test and before.text == "-v") or (may_be_option and self._looks_contrived)
            if is_name and not self._is_safe_name(word):
                yield word

    def _is_safe_declaration(self, program: str | None, word: Word) -> bool:
        if word.known and word.text.startswith("-"):  # `-n` makes one name stand for another
            return "n" not in word.text or program in ("export", "readonly")
        if not (declared := assignment(word)):
            # `export $(cat .env)` is as common as the `source .env` that it stands for.
            is_export = program == "export" and not self._looks_contrived
            return is_export or (word.known and self._is_safe_name(word))
        if re.match(r"\w+\+?=\(", word.source):
            return True
        # A quoted value in brackets is expanded a second time, if the variable is an array.
        value = word.text.partition("=")[2]
        may_be_list = value[:1] in ("(", UNKNOWN) and re.search(r"[\0$`]|[<>]\(", value)
        is_array = declared.name in self._arrays or re.fullmatch(_SET_BY_BASH, declared.name)
        return not (may_be_list and is_array)


def _read_into(run: "Run") -> Sequence[Word]:
    """The names of the variables that a builtin fills with text."""
    words = run.words[1:]
    match run.program:
        case "read":
            arguments = sort_arguments(words, "-adinNptu:", mixed=False)
            return (*arguments.operands, *arguments.values("-a"))
        case "mapfile" | "readarray":
            return sort_arguments(words, "-dnOsuCc:", mixed=False).operands
        case "getopts":
            return sort_arguments(words, "", mixed=False).operands[1:2]
        case "printf":
            return sort_arguments(words, "-v:", mixed=False).values("-v")
        case "wait":
            return sort_arguments(words, "-p:", mixed=False).values("-p")
    return ()


def _nested(expansions: Sequence[Expansion]) -> Iterator[Expansion]:
    pending = list(expansions)
    while pending:
        yield (expansion := pending.pop())
        pending += expansion.body.expansions
