"""One word of a command line, unquoted as bash would. What only running it can tell is marked as such."""

import re
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

UNKNOWN = "\0"
"""Stands for text that is known only once the command runs. No real word can hold it."""
PIPE = "/dev/fd/63"
"""What a process substitution turns into."""

Quoting = Literal["word", "expression", "text"]
"""A word ends at a space or operator, an expression does not, and in text even quotes mean nothing."""

_MAX_BRACE_WORDS = 256  # Far above `mkdir -p a/{b,c}/{d,e}`, and far below `{1..1000000}`.
_BRACES = r"(?s)[^{]*+\{(?>.*?(?:,|\.\.)).*\}"
_PIECE = r"""(?sx) \\. | \$\(\( | \$[({\['"] | [<>]\( | \$(?:[A-Za-z_]\w*|[\d@*\#?$!-])
    | [^\\$`'"<>|&;()\ \t\n]+ | ."""
_SHALLOW_EXPANSION = r"""[$<>]\((?:[^()#]|\([^()#]*\))*\)|\$\{(?:[^{}'"\\]|"[^{}"\\]*")*\}"""
# Any other form evaluates a value as code or arithmetic, assigns, or can end the shell.
_PLAIN_PARAMETER = r"(?s)#?(\w+|[@*#?$!])(\[(\d+|[@*])\])?((:?[-+]|[#%/^,]).*|(: ?-?\d+){1,2})?"
_QUOTED_HEREDOC = r"(?s)\s*cat <<\s*(['\"])(\w+)\1\n(.*?)\n\2(\n.*|)"
_C_ESCAPE = r"(?s)\\(?:([0-7]{1,3})|(?:x([\da-fA-F]{1,2})|u([\da-fA-F]{1,4}))|(.))"
_ESCAPES = str.maketrans({special: f"\\{special}" for special in "\\*?[]{},~&|"})
_C_LETTERS = dict(zip("abeEfnrtv\\'\"?", "\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))


class UnparseableError(Exception):
    """It is not certain how bash would read the text."""


class Expansion(Struct, frozen=True):
    kind: Literal["parameter", "arithmetic", "command", "copy"]
    """A copy is text that is not known, but holds nothing that `body` does not."""
    body: "Word"
    """What stands between its brackets, or the name after a bare `$`."""


class Word(Struct, frozen=True):
    source: str
    """As typed."""
    text: str
    """As the program gets it, except that `~` and globs are left, and UNKNOWN is each other expansion."""
    pattern: str
    """The text with its quoted characters escaped, and each variable's name between two UNKNOWNs."""
    splits: bool = False
    """An expansion may make it any number of words."""
    computes: bool = False
    """It evaluates or assigns a value, or can end the shell."""
    substitutions: tuple[str, ...] = ()
    """The command lines that are run to make it."""
    expansions: tuple[Expansion, ...] = ()
    """What each UNKNOWN stands for. Where the two differ in number, that is not known."""

    @property
    def known(self) -> bool:
        return UNKNOWN not in self.text

    def after(self, prefix: str) -> "Word":
        """What follows a prefix of its text, such as `--file=`."""
        return self.part(len(prefix), len(self.text))

    def part(self, start: int, end: int) -> "Word":
        text, before = self.text[start:end], self.text.count(UNKNOWN, 0, start)
        pattern = "".join(re.findall(r"(?s)\\.|\0\w*\0|.", self.pattern)[start:end])
        is_traced = self.text.count(UNKNOWN) == len(self.expansions)
        expansions = self.expansions[before : before + text.count(UNKNOWN)] if is_traced else ()
        return Word(text.replace(UNKNOWN, "…"), text, pattern, self.splits, expansions=expansions)


ANYTHING = Word("…", UNKNOWN, UNKNOWN * 2, splits=True)


def anything_like(word: Word) -> Word:
    return Word("…", UNKNOWN, UNKNOWN * 2, splits=True, expansions=(Expansion("copy", word),))


def literal(text: str) -> Word:
    return Word(text, text, escape(text).replace(UNKNOWN, UNKNOWN * 2))


def escape(text: str) -> str:
    return text.translate(_ESCAPES)


def unescape(pattern: str) -> str:
    if "\\" not in pattern and UNKNOWN not in pattern:
        return pattern
    return re.sub(r"(?s)\\(.)|\0\w*\0", lambda found: found[1] or UNKNOWN, pattern)


def is_glob(pattern: str) -> bool:
    if "*" not in pattern and "?" not in pattern and "[" not in pattern:
        return False
    return bool(re.match(r"(?s).*[*?]|[^\[]*+\[.+\]", re.sub(r"(?s)\\.", "x", pattern)))


def expand_braces(word: Word) -> list[Word]:
    if "{" not in word.pattern or not re.match(_BRACES, re.sub(r"(?s)\\.", "x", word.pattern)):
        return [word]
    if word.pattern.count("{") > _MAX_BRACE_WORDS:
        return [ANYTHING]
    import bracex

    try:
        patterns = bracex.expand(word.pattern, keep_escapes=True, limit=_MAX_BRACE_WORDS)
    except bracex.ExpansionLimitException:
        return [ANYTHING]
    return [Word(unescape(each), unescape(each), each, word.splits) for each in patterns if each]


def read_word(line: str, start: int, end: int, ends: Mapping[int, int], quoting: Quoting = "word") -> Word:
    """Read `line[start:end]`. `ends` maps where each bracketed expansion starts to where it ends."""
    return _Reader(line, ends).read(start, end, quoting)


class _Reader:
    def __init__(self, line: str, ends: Mapping[int, int]) -> None:
        self._line = line
        self._ends = ends
        self._splits = self._computes = False
        self._substitutions: list[str] = []
        self._expansions: list[Expansion] = []

    def read(self, start: int, end: int, quoting: Quoting) -> Word:
        parts: list[str] = []
        quoted = is_text = quoting == "text"
        at, next_piece = start, re.compile(_PIECE).match
        while found := next_piece(self._line, at, end):
            piece, at = found[0], found.end()
            if piece == "\\\n":
                # Bash joins the lines first, which could make a `$(` out of two harmless halves.
                if parts[-1:] == ["$"]:
                    raise UnparseableError
            elif piece[0] == "\\" and len(piece) == 2:
                kept = quoted and piece[1] not in ("$`\\" if is_text else '$`\\"')
                parts.append(escape(piece if kept else piece[1]))
            elif piece in ('"', '$"') and not is_text:
                parts.append("$" if quoted and piece == '$"' else "")
                quoted = not quoted
            elif piece == "'" and not quoted:
                body, at = self._until(r"([^']*)'", at, end)
                parts.append(escape(body))
            elif piece == "$'" and not quoted:
                body, at = self._until(r"((?:[^'\\]|\\.)*)'", at, end)
                parts.append(literal(re.sub(_C_ESCAPE, _c_character, body)).pattern)
            elif piece == "`":
                body, at = self._until(r"((?:[^`\\]|\\.)*)`", at, end)
                escaped = r'\\([$`\\"])' if quoted and not is_text else r"\\([$`\\])"
                parts.append(self._output_of(re.sub(escaped, r"\1", body), quoted))
            elif piece in ("$(", "$((", "${", "$[") or (piece in ("<(", ">(") and not quoted):
                at = self._end_of_expansion(found.start(), end)
                parts.append(self._bracketed(piece, found.end(), at, quoted))
            elif piece[0] == "$" and piece[1:] not in ("", "'", '"'):
                self._expansions.append(Expansion("parameter", literal(piece[1:])))
                parts.append(self._unknown(piece[1:], quoted))
            elif quoted:
                parts.append(escape(piece))
            elif piece == "\\" or (quoting == "word" and piece in "<>|&;() \t\n"):
                raise UnparseableError
            else:
                parts.append(piece)
        if quoted != is_text:
            raise UnparseableError
        pattern = "".join(parts)
        return Word(
            source=self._line[start:end],
            text=unescape(pattern),
            pattern=pattern,
            splits=self._splits,
            computes=self._computes,
            substitutions=tuple(self._substitutions),
            expansions=tuple(self._expansions),
        )

    def _until(self, closing: str, at: int, end: int) -> tuple[str, int]:
        if not (found := re.compile(closing, re.DOTALL).match(self._line, at, end)):
            raise UnparseableError
        return found[1], found.end()

    def _end_of_expansion(self, start: int, end: int) -> int:
        if start in self._ends and self._ends[start] <= end:
            return self._ends[start]
        # The grammar sees no expansion inside a heredoc, and overlooks some inside other expansions.
        return self._until(f"({_SHALLOW_EXPANSION})", start, end)[1]

    def _bracketed(self, opening: str, start: int, end: int, quoted: bool) -> str:
        body = self._line[start : end - 1]
        if opening == "$(":
            return self._output_of(body, quoted)
        if opening in ("<(", ">("):
            self._substitutions.append(body)
            return PIPE
        inside = read_word(self._line, start, end - 1, self._ends, "text")
        self._substitutions += inside.substitutions
        self._computes |= inside.computes
        if opening == "${":
            if re.search(r"@P$|[<>]\(|^[\s|]", body):
                raise UnparseableError
            self._computes |= not re.fullmatch(_PLAIN_PARAMETER, body)
            self._expansions.append(Expansion("parameter", inside))
            return self._unknown(re.sub(r"^(HOME|PWD):?[-?].*", r"\1", body), quoted)
        if opening == "$((" and not _is_arithmetic(body):
            return self._output_of(f"({body}", quoted)
        self._computes |= not re.fullmatch(r"[\d\s()+*-]*", body)
        self._expansions.append(Expansion("arithmetic", inside))
        return UNKNOWN * 2

    def _output_of(self, command: str, quoted: bool) -> str:
        # The usual way to pass a commit message is only a long quotation.
        heredoc = re.fullmatch(_QUOTED_HEREDOC, command)
        if quoted and heredoc and not heredoc[4].strip() and f"\n{heredoc[2]}" not in f"\n{heredoc[3]}":
            return escape(heredoc[3].rstrip("\n"))
        self._substitutions.append(command)
        self._expansions.append(Expansion("command", literal(command)))
        return self._unknown("PWD" if command == "pwd" else "", quoted)

    def _unknown(self, name: str, quoted: bool) -> str:
        self._splits |= "@" in name or not (quoted or name in ("HOME", "PWD", "?", "$", "!", "#"))
        return UNKNOWN + (name if name.isidentifier() else "") + UNKNOWN


def _is_arithmetic(body: str) -> bool:
    """`$((a) )` and `$((a); (b))` are subshells: there the second bracket closes before the end."""
    depth = 1
    for character in body[:-1]:
        depth += (character == "(") - (character == ")")
        if not depth:
            return False
    return body.endswith(")")


def _c_character(found: re.Match[str]) -> str:
    octal, byte, code_point, letter = found.groups()
    if letter:
        if letter in "cUx":
            raise UnparseableError
        return _C_LETTERS.get(letter, found[0])
    number = int(octal, 8) % 256 if octal else int(byte or code_point, 16)
    if not number:
        raise UnparseableError
    # Beyond ASCII, it depends on the locale.
    return chr(number) if number < 128 else UNKNOWN
