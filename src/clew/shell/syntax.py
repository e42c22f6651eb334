"""A command line as chains of pipelines of commands. Where bash might read it otherwise, parsing fails.

tree-sitter finds the tokens, the compound commands and the ends of expansions. Its grouping is not used:
it reads `a && b 2>&1 | c` as `(a && b) | c`, and can take the next line for more arguments.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Literal

from msgspec import Struct
from msgspec.structs import replace

from clew.shell.heredocs import Heredoc, find_heredocs
from clew.shell.words import (
    ANYTHING,
    Expansion,
    Quoting,
    UnparseableError,
    Word,
    anything_like,
    expand_braces,
    literal,
    read_word,
)

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

Kind = Literal["simple", "group", "subshell", "branch", "loop", "function"]

_COMPOUNDS: dict[str, Kind] = {
    "compound_statement": "group",
    "subshell": "subshell",
    "if_statement": "branch",
    "case_statement": "branch",
    "for_statement": "loop",
    "c_style_for_statement": "loop",
    "while_statement": "loop",
    "function_definition": "function",
}
_CLAUSES = ("do_group", "elif_clause", "else_clause", "case_item")
_REGROUPED = (
    r"list|pipeline|command|command_name|variable_assignments|redirected_statement"
    r"|\w+_(command|redirect|expression)"
)
_EXPANSIONS = ("command_substitution", "process_substitution", "expansion", "arithmetic_expansion")
_REDIRECTS = ("<", ">", ">>", ">|", "&>", "&>>", "<&", ">&", "<&-", ">&-", "<<", "<<-", "<<<")
_RESERVED = r"[{}!]|\[\[|if|then|elif|else|fi|for|select|while|until|do|done|case|esac|function"
_ASSIGNMENT = r"(?s)([A-Za-z_]\w*)(\[.*\])?\+?="


class Redirect(Struct, frozen=True):
    descriptor: str
    operator: str
    target: Word
    """A file, a descriptor, or the text of a heredoc."""


class Assignment(Struct, frozen=True):
    name: str
    value: Word
    is_partial: bool = False
    """It appends, or sets one element of an array."""
    subscripts: tuple[Word, ...] = ()


class Command(Struct, frozen=True):
    kind: Kind
    source: str
    words: tuple[Word, ...] = ()
    assignments: tuple[Assignment, ...] = ()
    redirects: tuple[Redirect, ...] = ()
    body: "Script" = ()
    substitutions: tuple[str, ...] = ()
    computes: bool = False
    expansions: tuple[Expansion, ...] = ()
    function: str = ""
    """The name of the function that it defines."""


class Pipeline(Struct, frozen=True):
    joint: str
    """The `&&` or `||` before it, if any."""
    negated: bool
    commands: tuple[Command, ...]


class Chain(Struct, frozen=True):
    pipelines: tuple[Pipeline, ...]
    background: bool


Script = tuple[Chain, ...]


@lru_cache(maxsize=16)  # the gate and the ledger each read a line more than once
def parse(line: str) -> Script:
    """Raises UnparseableError."""
    heredocs = find_heredocs(line)
    root = _parser().parse(_simplified(line, heredocs)).root_node
    if root.has_error or "\0" in line:
        raise UnparseableError
    builder = _Builder(line, root, heredocs)
    try:
        script = builder.script(root.children, 0, len(line))
    except RecursionError:
        raise UnparseableError from None
    if any((each.operator in builder.met) != (each.start in builder.met) for each in heredocs):
        raise UnparseableError
    return script


def assignment(word: Word) -> Assignment | None:
    found = re.match(_ASSIGNMENT, word.text)
    if not found:
        return None
    name, value = found[1], word.after(found[0])
    subscripts = [word.part(*found.span(2))] if found[2] else []
    if value.text.startswith("(") and re.search(r"\]\+?=", value.text):  # a=([i]=x)
        subscripts.append(value)
    is_partial = found[0] != f"{name}="
    return Assignment(name, anything_like(value) if is_partial else value, is_partial, tuple(subscripts))


def _simplified(line: str, heredocs: Sequence[Heredoc]) -> bytes:
    """What the grammar is shown: a byte for each character, and none of the forms that it stumbles on."""
    shown = bytearray(line.encode("ascii", "replace"))
    for heredoc in heredocs:
        width = 3 if line.startswith("<<-", heredoc.operator) else 2
        shown[heredoc.operator : heredoc.operator + width] = b"<".ljust(width)
        shown[heredoc.start : heredoc.end] = b"#" * (heredoc.end - heredoc.start)
    return re.sub(rb"\$(?=[/,.:=])", b"x", shown.replace(b"<<<", b"<  "))


@cache
def _parser() -> "Parser":
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))


class _Token(Struct):
    kind: str
    """An operator as typed, "word", "array", "compound" or "end"."""
    start: int
    end: int
    node: "Node | None" = None


class _Builder:
    def __init__(self, line: str, root: "Node", heredocs: Sequence[Heredoc]) -> None:
        self._line = line
        self._heredocs = {heredoc.operator: heredoc for heredoc in heredocs}
        self.met: set[int] = set()
        """Where each heredoc operator and comment was met. A heredoc's body is shown as a comment."""
        self._ends: dict[int, int] = {}
        pending = [root] if re.search(r"[$<>][({\[]", line) else []
        while pending:
            node = pending.pop()
            pending += node.children
            if node.type in _EXPANSIONS:
                # Inside quotes, the opening token takes in the blanks before it.
                self._ends[node.children[0].end_byte - len(node.children[0].type)] = node.end_byte

    def script(self, nodes: Sequence["Node"], start: int, end: int) -> Script:
        chains: list[Chain] = []
        pipelines: list[Pipeline] = []
        commands: list[Command] = []
        tokens: list[_Token] = []
        joint, negated = "", False
        for token in self._tokens(nodes, start, end):
            if token.kind == "word" and not tokens and self._line[token.start : token.end] == "!":
                negated = not negated
            elif token.kind not in ("|", "|&", "&&", "||", "&", ";", "end"):
                tokens.append(token)
            elif tokens:
                commands.append(self._command(tokens))
                tokens = []
                if token.kind not in ("|", "|&"):
                    pipelines.append(Pipeline(joint, negated, tuple(commands)))
                    commands, negated = [], False
                    joint = token.kind if token.kind in ("&&", "||") else ""
                    if not joint:
                        chains.append(Chain(tuple(pipelines), token.kind == "&"))
                        pipelines = []
        if commands or pipelines or negated:
            raise UnparseableError
        return tuple(chains)

    def _tokens(self, nodes: Sequence["Node"], at: int, end: int) -> list[_Token]:
        """Every character is accounted for: what lies between tokens is blank, or ends a command."""
        tokens: list[_Token] = []
        for token in self._with_overlooked([*self._leaves(nodes), _Token("end", end, end)], at):
            gap = self._line[at : token.start].replace("\\\n", "")
            if gap.strip(" \t\n"):
                raise UnparseableError
            at = token.end
            joined = not gap and bool(tokens) and tokens[-1].kind in ("word", "array")
            if "\n" in gap:
                tokens.append(_Token("end", token.start, token.start))
            if joined and token.kind == "word":
                tokens[-1].end = token.end
            elif token.kind == "comment":
                if joined:
                    raise UnparseableError
                self.met.add(token.start)
                tokens.append(_Token("end", token.start, token.end))
            else:
                tokens.append(token)
        return tokens

    def _with_overlooked(self, tokens: list[_Token], at: int) -> Iterator[_Token]:
        """The grammar skips some words, such as an escaped space, or the dash in `python - <<EOF`."""
        overlooked = re.compile(r"(\\.|[\w-])+").finditer
        for token in tokens:
            for found in overlooked(self._line, at, token.start):
                yield _Token("word", *found.span())
            yield token
            at = token.end

    def _leaves(self, nodes: Sequence["Node"]) -> Iterator[_Token]:
        pending = list(reversed(nodes))
        while pending:
            node = pending.pop()
            start, end = node.start_byte, node.end_byte
            text = self._line[start:end]
            if node.type in _COMPOUNDS or (node.type == "test_command" and text.startswith("[[")):
                yield _Token("compound", start, end, node)
            elif node.type != "brace_expression" and re.fullmatch(_REGROUPED, node.type):
                pending += reversed(node.children)
            elif text == "<" and (longer := re.match(r"<<[<-]?", self._line[start : start + 3])):
                yield _Token(longer[0], start, start + len(longer[0]))
            elif node.type == "comment":
                yield _Token("comment", start, end)
            elif text in _REDIRECTS or text in ("|", "|&", "&&", "||", "&", ";"):
                yield _Token(text, start, end)
            elif node.type == "variable_assignment" and node.children[-1].type == "array":
                yield _Token("array", start, end)
            elif text.strip(" \t\n"):
                yield _Token("word", end - len(text.lstrip(" \t\n")), end)

    def _command(self, tokens: list[_Token]) -> Command:
        command = Command("simple", "")
        words: list[Word] = []
        redirects: list[Redirect] = []
        descriptor = ""
        remaining = tokens[::-1]
        while remaining:
            token = remaining.pop()
            text = self._line[token.start : token.end]
            following = remaining[-1] if remaining else _Token("end", -1, -1)
            if token.node:
                if command.source or [word.source for word in words] not in ([], ["time"]):
                    raise UnparseableError
                command, words = self._compound(token.node), []
            elif token.kind in _REDIRECTS:
                if not text.endswith("&-"):
                    redirects.append(self._redirect(descriptor, token, following))
                    remaining.pop()
                descriptor = ""
            elif following.kind[0] in "<>" and following.start == token.end and _is_descriptor(text):
                descriptor = text
            else:
                words.append(self._read(token, "word" if token.kind == "word" else "expression"))
        if words and command.source:
            raise UnparseableError
        if not command.source:
            command = _simple(words)
        source = self._line[tokens[0].start : tokens[-1].end]
        command = replace(command, source=source, redirects=tuple(redirects))
        return _expanding(command, [redirect.target for redirect in redirects])

    def _redirect(self, descriptor: str, operator: _Token, target: _Token) -> Redirect:
        if target.kind != "word":
            raise UnparseableError
        word = self._read(target, "word")
        if operator.kind in ("<<", "<<-"):
            if operator.start not in self._heredocs:
                raise UnparseableError
            self.met.add(operator.start)
            return Redirect(descriptor, "<<", self._heredocs[operator.start].body(self._line, word))
        if operator.kind != "<<<" and (expanded := expand_braces(word)) != [word]:
            word = replace(expanded[0] if expanded else ANYTHING, substitutions=word.substitutions)
        return Redirect(descriptor, operator.kind, word)

    def _compound(self, node: "Node") -> Command:
        start, end = node.start_byte, node.end_byte
        source, opening = self._line[start:end], node.children[0].type
        if opening in ("[[", "(("):
            test = read_word(self._line, start, end, self._ends, "text" if opening == "((" else "expression")
            computes = opening == "((" or bool(re.search(r"\s-(eq|ne|[lg][te]|v)\s", source))
            words = (literal(opening), test.after(opening))
            arithmetic = (Expansion("arithmetic", test),) if opening == "((" else ()
            command = Command("simple", source, words, computes=computes, expansions=arithmetic)
            return _expanding(command, [test])
        kind = _COMPOUNDS[node.type]
        command = Command(kind, source, computes=kind == "function")
        if node.type == "c_style_for_statement":
            head = read_word(self._line, start, node.children[-1].start_byte, self._ends, "text")
            body = node.children[-1]
            script = self._clause(body, [])[0] if body.type == "do_group" else self._script_of([body])
            command = replace(
                command, body=script, computes=True, expansions=(Expansion("arithmetic", head),)
            )
            return _expanding(command, [head])
        script, values = self._clause(node, [])
        if kind == "function":
            command = replace(command, function=values[0].text)
        if node.child_by_field_name("variable"):
            name, *taken = values
            last = anything_like(taken[-1]) if taken else ANYTHING  # the loop may stop at any of them
            each_value = tuple(Assignment(name.text, value) for value in (*taken, last))
            command = replace(command, assignments=each_value)
        return _expanding(replace(command, body=script), values)

    def _clause(self, node: "Node", values: list[Word]) -> tuple[Script, list[Word]]:
        """The commands between a compound's keywords, and the words that it loops over or matches."""
        script: Script = ()
        statements: list[Node] = []
        for index, child in enumerate(node.children):
            is_value = node.field_name_for_child(index) in ("value", "variable", "name")
            is_statement = child.is_named and child.type not in _CLAUSES and not is_value
            if is_statement or (statements and child.type in (";", "&")):
                statements.append(child)
                continue
            script += self._script_of(statements)
            statements = []
            if is_value:
                values.append(read_word(self._line, child.start_byte, child.end_byte, self._ends))
            elif child.type in _CLAUSES:
                script += self._clause(child, values)[0]
        return script + self._script_of(statements), values

    def _script_of(self, nodes: Sequence["Node"]) -> Script:
        return self.script(nodes, nodes[0].start_byte, nodes[-1].end_byte) if nodes else ()

    def _read(self, token: _Token, quoting: Quoting) -> Word:
        return read_word(self._line, token.start, token.end, self._ends, quoting)


def _is_descriptor(text: str) -> bool:
    if re.fullmatch(r"(?s)\{\w+(\[.*\])?\}", text.replace("\\\n", "")):
        raise UnparseableError  # `{name}>file` assigns a variable, and evaluates any subscript.
    return text.isascii() and text.isdigit()


def _simple(words: list[Word]) -> Command:
    typed = [word.source.replace("\\\n", "") for word in words]
    if re.fullmatch(_RESERVED, next((each for each in typed if each not in ("time", "-p", "coproc")), "")):
        raise UnparseableError
    count = next((index for index, each in enumerate(typed) if not re.match(_ASSIGNMENT, each)), len(words))
    command = Command(
        "simple",
        "",
        tuple(each for word in words[count:] for each in expand_braces(word)),
        tuple(filter(None, map(assignment, words[:count]))),
        computes=any(re.match(r"\w+(\[|\+?=\()", each) for each in typed[:count]),
    )
    return _expanding(command, words)


def _expanding(command: Command, words: Sequence[Word]) -> Command:
    """Add what it takes to expand these words."""
    return replace(
        command,
        substitutions=(*command.substitutions, *(line for word in words for line in word.substitutions)),
        computes=command.computes or any(word.computes for word in words),
        expansions=(*command.expansions, *(each for word in words for each in word.expansions)),
    )
