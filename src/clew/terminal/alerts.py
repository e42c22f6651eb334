"""Calls the user back: by the terminal's own notifications where it has them, and otherwise by its bell."""

from collections.abc import Mapping

from clew.system.notifications import SEQUENCES
from clew.terminal.cells import cut

_BY_TERMINAL = {"iTerm.app": "iterm2", "WezTerm": "iterm2", "ghostty": "ghostty", "xterm-kitty": "kitty"}


def alert(text: str, channel: str, env: Mapping[str, str]) -> str:
    """What to send to the terminal."""
    if channel not in SEQUENCES:
        channel = _BY_TERMINAL.get(env.get("TERM_PROGRAM") or env.get("TERM", ""), "terminal_bell")
    return SEQUENCES[channel].format(cut(text, 120))
