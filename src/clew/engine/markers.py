"""What stands in the view where text was left out. A marker carries an address, and a mask a variable."""

import re

_MARKER = re.compile(r"\[(?:cleared|omitted): [^\n]*?Recall e\d+[^\n\]]*\]")
_MASK = r"\[masked: (?:part of )?\$\w+\]"


def cleared(what: str, address: str) -> str:
    return f"[cleared: {what}. Recall {address}]"


def omitted(what: str, address: str) -> str:
    return f"[omitted: {what}. Recall {address}]"


def masked(variable: str, *, whole: bool) -> str:
    name = "".join(character if character.isalnum() else "_" for character in variable)
    return f"[masked: {'' if whole else 'part of '}${name}]"


def without_marks(summary: str, instead: str = "") -> str:
    """Less what the check has put after its claims."""
    return re.sub(r" \[Clew:[^]\n]*\]", instead, summary)


def masks_in(text: str) -> list[str]:
    return re.findall(_MASK, text) if "[masked: " in text else []


def markers_in(text: str) -> list[str]:
    """A model that writes one of these into a file has mistaken it for the text that it stands for."""
    return _MARKER.findall(text)
