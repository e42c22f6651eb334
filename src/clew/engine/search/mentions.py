"""Picks out of a message the things that it names, as against its ordinary words."""

import re

_READ = 2_000  # characters from each end: the middle of a long message is pasted, not asked
_QUOTED = r"""(?x)
    `([^`\n]{2,120})` | "([^"\n]{2,120})" | “([^”\n]{2,120})” | 「([^」\n]{2,120})」
    | (?<!\w)'([^'\n]{2,120})'(?!\w)
"""
_TOKEN = r"(?a)(?:--)?\w[\w./-]*\w"
_NAME = r"""(?x)
    .*(?: [A-Za-z0-9]_\w             # snake_case
        | [a-z][A-Z] | [A-Z]{2}[a-z]{2}  # camelCase, HTTPError
        | [A-Za-z]-?\d\d | \d[A-Za-z]+\d | [A-Za-z]\d+[A-Za-z]   # E4711, PROJ-42, a hash
        | \w\w\.[A-Za-z] | /.*/      # a file, a dotted name, a path
    ).*
    | --.* | _\w+ | E[A-Z]{5,} | SIG[A-Z]{3,} | \d{5,} | \d+(?:\.\d+){2,}
"""
_SHORTEST = 4
_LONGEST = 200


def mentioned_in(message: str) -> list[str]:
    """Quoted phrases, then identifiers, paths and codes, each in the order of the message."""
    text = message if len(message) <= 2 * _READ else f"{message[:_READ]}\n{message[-_READ:]}"
    quoted = ("".join(groups).strip() for groups in re.findall(_QUOTED, text))
    tokens = (token for token in re.findall(_TOKEN, text) if _SHORTEST <= len(token) <= _LONGEST)
    phrases = [phrase for phrase in quoted if len(phrase.encode(errors="replace")) >= _SHORTEST]
    return list(dict.fromkeys(phrases + [token for token in tokens if re.fullmatch(_NAME, token)]))
