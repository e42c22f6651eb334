"""Rules as users write them. One that forbids is enforced or is an error, and is never dropped."""

import re
from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from msgspec import Struct

from clew.errors import ClewError
from clew.permissions import domains
from clew.permissions.decision import Decision
from clew.permissions.gitignore import compiled
from clew.workspace.settings.permissions import Verdict, WrittenRule

# The rule that covers each file tool besides its own.
FAMILIES = {"Grep": "Read", "Glob": "Read", "Write": "Edit", "MultiEdit": "Edit", "NotebookEdit": "Edit"}
_RENAMED = {"Task": "Agent", "SlashCommand": "Skill", "BashOutput": "TaskOutput", "KillShell": "TaskStop"}
# For tools whose specifier may hold a colon of its own: the main field, then the other parameters.
_FIELDS = {
    "Bash": "command timeout description run_in_background dangerouslyDisableSandbox",
    "Read": "file_path offset limit pages",
    "Edit": "file_path old_string new_string replace_all",
    "Write": "file_path content",
    "Grep": "path pattern glob type output_mode context head_limit offset multiline",
    "Glob": "path pattern",
    "Skill": "skill args",
    "Agent": "subagent_type description prompt model run_in_background name isolation",
}
_OTHER_TOOLS = (
    "AskUserQuestion|Compact|Cron\\w+|(Enter|Exit)(PlanMode|Worktree)|Forbid|LSP?|\\w+McpResources?Tool"
    "|Monitor|MultiEdit|Notebook(Edit|Read)|PowerShell|Recall|ScheduleWakeup|SendMessage|SlashCommand"
    "|StructuredOutput"
    "|Task\\w+|Todo(Read|Write)|Tool(Call|Search)|Web(Fetch|Search)|Workflow|mcp__.+|.*\\*.*"
)


class RuleError(ClewError):
    """A deny or ask rule that cannot be understood."""


class Rule(Struct, frozen=True):
    written: WrittenRule
    tool: str
    specifier: str | None = None
    """None where it covers every use of the tool."""
    parameter: str | None = None
    """The input field that the specifier is matched against, if not the main one."""

    @property
    def verdict(self) -> Verdict:
        return self.written.verdict

    @property
    def decision(self) -> Decision:
        verb = {"allow": "allowed", "ask": "approval is required", "deny": "denied"}[self.verdict]
        return Decision(self.verdict, f"{verb} by the rule {self.written.text} in {self.written.source}")

    def names(self, tool: str) -> bool:
        if "*" in self.tool:
            return fnmatchcase(tool, self.tool)
        is_server = self.tool.startswith("mcp__") and tool.startswith(f"{self.tool}__")
        if self.verdict == "allow" and self.tool.count("__") > 1:
            is_server = False  # to allow the tool `get` must not allow `get__and_delete`
        return is_server or self.tool in (tool, FAMILIES.get(tool))

    def covers_host(self, tool: str, host: str) -> bool:
        on_domain = self.tool == tool == "WebFetch" and not self.parameter
        return on_domain and self.specifier is not None and domains.covers(self.specifier, host)

    def covers_call(self, tool: str, arguments: Mapping[str, Any], subject: str | None) -> bool:
        """By the tool's name, a parameter or a subject. Paths and commands are matched elsewhere."""
        if not self.names(tool):
            return False
        if self.specifier is None:
            return True
        if self.parameter:
            value = arguments.get(self.parameter)
            text = str(value).lower() if isinstance(value, bool) else str(value)
            return isinstance(value, str | int | float) and matches(self.specifier, text)
        return subject is not None and any(
            matches(self.specifier, text) for text in (subject, subject.partition(" ")[0])
        )


def is_rule_list(text: str) -> bool:
    """Whether it is nothing but rules for known tools, as opposed to a sentence that mentions one."""
    names = re.sub(r"(?s)(?<=\w)\(.*?\)(?=\s*(,|$)|\s+(mcp__|[A-Z]))", "", text).replace(",", " ").split()
    known = (name in _FIELDS or (name[0].isalpha() and re.fullmatch(_OTHER_TOOLS, name)) for name in names)
    return bool(names) and all(known)


def parse_rules(
    written: Iterable[WrittenRule], warnings: list[str], given: Collection[str] = ()
) -> list[Rule]:
    """Raises RuleError for a malformed deny or ask rule. A malformed allow rule only adds a warning.

    `given` are the names of a program's own tools.
    """
    rules = []
    for each in written:
        label = f"The {each.verdict} rule {each.text!r} in {each.source}"
        try:
            rule, remark = _parse(each, given)
        except RuleError as error:
            if each.verdict != "allow":
                raise RuleError(f"{label} is malformed: {error}.") from None
            warnings.append(f"{label} is ignored: {error}.")
            continue
        rules.append(rule)
        if remark:
            warnings.append(f"{label} {remark}.")
    return rules


@lru_cache(maxsize=1024)
def alternatives(specifier: str) -> list[list[str]]:
    """Each form of a specifier as the literal pieces between its wildcards. A final ` *` may be absent."""
    specifier = re.sub(r":\*$", " *", specifier)
    forms = [specifier, specifier[:-2]] if specifier.endswith(" *") else [specifier]
    return [[piece.replace("\\*", "*") for piece in re.split(r"(?<!\\)\*", form)] for form in forms]


def matches(specifier: str, text: str) -> bool:
    return any(fits(pieces, text) for pieces in alternatives(specifier))


def fits(pieces: list[str], text: str) -> bool:
    """Whether the text is these pieces with anything between them."""
    if len(pieces) == 1:
        return text == pieces[0]
    if not text.startswith(pieces[0]):
        return False
    at = len(pieces[0])
    for piece in pieces[1:-1]:
        if (at := text.find(piece, at)) < 0:
            return False
        at += len(piece)
    return text.endswith(pieces[-1], at)


def _parse(written: WrittenRule, given: Collection[str]) -> tuple[Rule, str | None]:
    # Claude Code once documented `SlashCommand:/name`.
    text = re.sub(r"^SlashCommand[:(]/(.*?)\)?$", r"Skill(\1)", written.text.strip())
    found = re.fullmatch(r"(?s)([\w*.-]+)(?:\(\s*(\S.*?)\s*\))?", text)
    if not found:
        raise RuleError("write Tool or Tool(specifier), such as Bash(git push *)")
    tool = _RENAMED.get(found[1], found[1])
    if tool.startswith("mcp__"):
        tool = tool.replace(".", "_")  # as in the name that the model is given
    specifier = None if found[2] == "*" else found[2]
    if tool not in (*_FIELDS, *given) and not re.fullmatch(_OTHER_TOOLS, tool):
        _check_spelling(tool)
        return Rule(written, tool, specifier), "names no tool that Clew knows"
    if "*" in tool and written.verdict == "allow" and not re.match(r"mcp__[^*]+__", tool):
        raise RuleError("only the tools of one server can be allowed by a wildcard, as in mcp__server__*")
    if specifier is None:
        return Rule(written, tool), None
    if tool == "Bash" and written.verdict != "allow":
        specifier = specifier.replace("\N{NO-BREAK SPACE}", " ")  # as pasted from a web page
    if tool == "WebFetch" and not specifier.startswith(("url:", "prompt:")):
        return _on_domain(written, specifier)
    if rule := _on_parameter(written, tool, specifier):
        return rule, None
    if tool.startswith("mcp__") or tool in ("WebFetch", "WebSearch"):
        raise RuleError(f"write {tool} alone; only deny and ask rules can add (parameter:value)")
    if "*" in tool:
        raise RuleError("name one tool before the brackets")
    family = FAMILIES.get(tool, tool)
    if family in ("Read", "Edit"):
        _check_path_pattern(specifier)
    if family == tool:
        return Rule(written, tool, specifier), None
    if written.verdict == "allow":
        raise RuleError(f"write {family}({specifier}), which covers {tool}")
    return Rule(written, family, specifier), f"is taken to mean {family}({specifier}), which covers {tool}"


def _check_spelling(tool: str) -> None:
    """An unknown tool may be a program's own, or one that Clew lacks, but a slip must not disarm a rule."""
    from difflib import get_close_matches

    known = {name.lower(): name for name in (*_FIELDS, "WebFetch", "WebSearch", "NotebookEdit")}
    # A program's own tools are named as Python functions are, so only a capital suggests one of Clew's.
    for close in get_close_matches(tool.lower(), known, 1, cutoff=0.8 if tool[0].isupper() else 1):
        raise RuleError(f"the tool is spelled {known[close]}")
    if re.search(r"[.-]", tool):
        raise RuleError(f"it names no tool; write Read({tool}) for a file, or Bash({tool} *) for a command")


def _on_domain(written: WrittenRule, specifier: str) -> tuple[Rule, str | None]:
    address = specifier.removeprefix("domain:").strip()
    if address != specifier and domains.is_domain(pattern := domains.plain_host(address)):
        return Rule(written, "WebFetch", pattern), None
    host = domains.host_in(address)
    if written.verdict == "allow" or not domains.is_domain(host):
        raise RuleError(f"write WebFetch(domain:{host if domains.is_domain(host) else 'example.com'})")
    return Rule(written, "WebFetch", host), f"is taken to mean WebFetch(domain:{host})"


def _on_parameter(written: WrittenRule, tool: str, specifier: str) -> Rule | None:
    name, colon, value = (part.strip() for part in specifier.partition(":"))
    fields = _FIELDS.get(tool, "").split()
    if not colon or not name.isidentifier() or (fields and name not in fields):
        return None
    if (tool == "Bash" and name in ("command", "timeout") and value == "*") or name == "domain":
        return None
    if name in fields[:1]:
        raise RuleError(f"write {tool}({value})")
    if written.verdict != "allow":
        return Rule(written, tool, value, name)
    if fields:
        raise RuleError("only deny and ask rules can name a parameter")
    return None


def _check_path_pattern(pattern: str) -> None:
    unescaped = re.sub(r"(?s)\\.", "x", pattern)
    if unescaped.endswith("\\") or pattern == "!" or "\0" in pattern:
        raise RuleError("the path pattern is incomplete")
    if re.search(r"\[[^\]/]*(/|$)", unescaped):
        raise RuleError("close the [ in the path pattern, or write \\[")
    for members in re.findall(r"\[([^\]]*)\]", unescaped):
        if "[" in members:
            raise RuleError("a class such as [[:digit:]] is not supported; write a range such as [0-9]")
        if any(low > high for low, high in re.findall(r"(.)-(.)", members)):
            raise RuleError(f"the range in [{members}] runs backwards; write \\[ for a bracket")
    try:
        if re.search(r"[\[\\]", pattern):  # no other can fail, and the library is slow to load
            compiled(pattern)
    except (ValueError, re.error):
        raise RuleError("the path pattern has a stray \\ or a bad [ ]") from None
