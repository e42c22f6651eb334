"""The user's say in compaction. The variable beats the flag, and the flag beats every settings file."""

import re
from collections.abc import Iterator

from clew.engine.size.limits import Controls
from clew.providers import variables
from clew.workspace.settings.file import SettingsError
from clew.workspace.settings.scopes import Scopes

_SMALLEST, _LARGEST = 100_000, 1_000_000  # Claude Code's documented range
_WINDOW = "CLAUDE_CODE_AUTO_COMPACT_WINDOW"
_PERCENT = "CLAUDE_AUTOCOMPACT_PCT_OVERRIDE"
_IDLE_LEAST = "CLAUDE_CODE_IDLE_COMPACT_MIN_TOKENS"


class CompactionSettings:
    """Every value is checked at once, so that a bad one cannot surface hours later, at a change of model.

    They are read again at each call, since /autocompact and /config change them.
    """

    def __init__(self, scopes: Scopes, flag: str | None) -> None:
        self._scopes, self._flag = scopes, flag
        self.controls("")

    def controls(self, model: str) -> Controls:
        scopes = self._scopes
        manual = not scopes.switch("DISABLE_COMPACT")
        enabled = scopes.first(lambda values: values.auto_compact_enabled) is not False
        idle_least = variables.whole_number(scopes.env, _IDLE_LEAST, least=0)
        window, window_source = self._window(model)
        return Controls(
            automatic=not scopes.switch("DISABLE_AUTO_COMPACT") and manual and enabled,
            manual=manual,
            window=window,
            window_source=window_source,
            percent=_percent(variables.text(scopes.env, _PERCENT)),
            while_idle=scopes.first(lambda values: values.idle_compaction) is not False,
            idle_least=None if idle_least is None else max(idle_least, _SMALLEST),
        )

    def _window(self, model: str) -> tuple[int | None, str]:
        found = [
            (window, source) for name, window, source in self._windows() if name in (None, _plain(model))
        ]
        return found[0] if found else (None, "")

    def _windows(self) -> Iterator[tuple[str | None, int | None, str]]:
        """Highest first, each for one model or for all, and with its source."""
        if (variable := variables.whole_number(self._scopes.env, _WINDOW, least=0)) is not None:
            yield None, min(max(variable, _SMALLEST), _LARGEST), _WINDOW
        if self._flag is not None:
            yield None, parse_window(self._flag, "--autocompact"), "--autocompact"
        for file in self._scopes.files:
            for model, settings in file.values.model_settings.items():
                if (window := settings.auto_compact_window) is not None:
                    key = f"{file.source}: modelSettings.{model}.autoCompactWindow"
                    yield _plain(model), parse_window(str(window), key), file.source
            if (window := file.values.auto_compact_window) is not None:
                yield None, parse_window(str(window), f"{file.source}: autoCompactWindow"), file.source


def parse_window(text: str, source: str) -> int | None:
    """None is `auto`."""
    written = text.strip().lower()
    if written == "auto":
        return None
    if match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([km]?)", written):
        number = float(match[1])
        tokens = number * {"k": 1_000, "m": 1_000_000, "": 1_000 if number <= 1_000 else 1}[match[2]]
        if _SMALLEST <= tokens <= _LARGEST:
            return round(tokens)
    raise SettingsError(
        source, f'"{text}" is not a window. Give auto, or 100k to 1M, such as 200000 or 500k.'
    )


def _percent(text: str) -> float | None:
    if text and not (re.fullmatch(r"\d+(\.\d+)?", text) and 1 <= float(text) <= 100):
        raise SettingsError(_PERCENT, f'"{text}" is not a percentage. Give a number from 1 to 100.')
    return float(text) if text else None


def _plain(model: str) -> str:
    return model.lower().removesuffix("[1m]")
