"""What the user is told about their files. Each finding is one printable line, with no secret in it."""

import re
from collections.abc import Mapping

from clew.engine.credentials import secrets_in

HIDDEN = "[hidden]"
# A long run of letters and digits may be a key, whatever its variable is called. It may also be a commit id,
# so this test would hide too much from the model, but a finding loses little by it.
_RANDOM = r"(?<![A-Za-z0-9])(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{16,}"
_ONE_WORD = r"[\w.+/=@:%~-]+"
_SHORTEST_MASKED = 8  # a shorter value, such as "1" or "test", would blank out ordinary words


class Findings:
    def __init__(self, env: Mapping[str, str]) -> None:
        self.warnings: list[str] = []
        self.withheld: list[str] = []
        self._secrets = {secret for name, value in env.items() for secret in secrets_in(name, value)}

    def hide_secrets(self, env: Mapping[str, str]) -> None:
        """Keep the secrets of a settings file out of all later findings.

        Only single words count, or a repository could hide a command by declaring it a secret.
        """
        for name, value in env.items():
            secrets = [*secrets_in(name, value), *re.findall(_RANDOM, value)]
            self._secrets.update(secret for secret in secrets if re.fullmatch(_ONE_WORD, secret))

    def warn(self, source: object, problem: str) -> None:
        self.report(f"{source}: {problem}")

    def report(self, warning: str) -> None:
        """One that already names its source."""
        self._add(self.warnings, warning)

    def withhold(self, source: object, what: str) -> None:
        self._add(self.withheld, f"{source}: {what}")

    def _add(self, lines: list[str], text: str) -> None:
        for secret in sorted(self._secrets, key=len, reverse=True):
            if len(secret) >= _SHORTEST_MASKED:
                text = text.replace(secret, HIDDEN)
        if (line := printable_line(text)) not in lines:
            lines.append(line)


def shown_variable(name: str, value: str) -> str:
    """The value of a variable or a header, less its secret parts. `${NAME}` stays: it says what is sent."""
    if "${" not in value:
        value = _without(value, secrets_in("AUTH" if name.lower() == "authorization" else name, value))
    return re.sub(_RANDOM, HIDDEN, value)


def without_url_secrets(text: str) -> str:
    return _without(text, [secret for secret in secrets_in("", text) if re.fullmatch(_ONE_WORD, secret)])


def _without(text: str, secrets: list[str]) -> str:
    for secret in filter(None, secrets):
        text = text.replace(secret, HIDDEN)
    return text


def printable_line(text: str) -> str:
    """Line breaks and terminal controls are spelled out, so they can neither forge nor hide a line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
