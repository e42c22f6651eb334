"""The frontmatter keys that skills and agents share. A value that cannot be used is named, with its line."""

from collections.abc import Mapping

from clew.workspace.findings import Findings
from clew.workspace.reader import Document
from clew.workspace.settings.hooks import GuardError, Hook, parse_hooks
from clew.workspace.settings.scopes import parse_switch

_EFFORTS = ("low", "medium", "high", "xhigh", "max")


def switch(document: Document, key: str, findings: Findings, *, default: bool) -> bool:
    if not (text := document.frontmatter.text(key)):
        return default
    if (on := parse_switch(text)) is None:
        findings.warn(
            document.at_key(key), f'{key} is "{text}", which is taken as true. Write true or false.'
        )
    return on is not False


def choice(document: Document, key: str, choices: tuple[str, ...], findings: Findings) -> str | None:
    text = document.frontmatter.text(key)
    chosen = next((each for each in choices if each.lower() == text.lower()), None)
    if text and not chosen:
        findings.warn(document.at_key(key), f'{key} "{text}" is ignored. Write one of: {", ".join(choices)}.')
    return chosen


def effort(document: Document, findings: Findings) -> str | None:
    return choice(document, "effort", _EFFORTS, findings)


def model(document: Document) -> str | None:
    text = document.frontmatter.text("model")
    return None if text in ("", "inherit") else text


def rules(document: Document, key: str) -> tuple[str, ...]:
    """Raises ValueError."""
    found = document.frontmatter.rules(key)
    if loose := [rule for rule in found if rule.startswith("(")]:  # `Bash (ls)` would mean every command
        raise ValueError(f"{loose[0]} names no tool. Remove the space before the parenthesis.")
    return tuple(found)


def nested(document: Document, key: str, findings: Findings) -> object:
    if key not in document.frontmatter:
        return None
    try:
        return document.frontmatter.data(key)
    except ValueError as error:
        findings.warn(document.at_key(key), f"{key} is ignored, as it is not valid YAML ({error}).")
        return None


def hooks(document: Document, findings: Findings, variables: Mapping[str, str]) -> tuple[Hook, ...]:
    """Raises GuardError."""
    written = nested(document, "hooks", findings)
    if written is None and "PreToolUse" in document.frontmatter.text("hooks"):
        raise GuardError(document.at_key("hooks"), "its hooks may hold a guard, and are not valid YAML.")
    return tuple(parse_hooks(written, document.path, findings, variables)) if written else ()
