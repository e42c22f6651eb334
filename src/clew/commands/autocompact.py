"""/autocompact [auto|size]"""

from clew.commands.picking import UNCHANGED, marked, pick
from clew.engine.size.limits import STANDARD_WINDOW
from clew.loop.loop import Loop
from clew.loop.menus import Option
from clew.workspace.settings.compaction import parse_window

_OFFERED = {"auto": None, "100k": 100_000, "200k": 200_000, "500k": 500_000, "1M": 1_000_000}
_KEY = "autoCompactWindow"


async def autocompact(loop: Loop, size: str) -> str:
    model = loop.model.capacity.model
    if not size:
        if not loop.choose:
            source = loop.session.controls.window_source or "the default"
            return (
                f"{_in_force(loop)} The window to work in comes from {source}. /autocompact SIZE changes it."
            )
        picked = await pick(loop, f"What window should {model} work in?", _sizes(loop), other="Another")
        if not picked:
            return UNCHANGED
        size = picked[0]
    window = parse_window(size, "/autocompact")
    path = loop.workspace.scopes.save(["modelSettings", model, _KEY], window or "auto", [_KEY])
    loop.reload_controls()
    controls, told = loop.session.controls, [f"Saved {size} for {model} in {path}."]
    if controls.window_source != str(path):
        told.append(f"{controls.window_source} overrides it.")
    elif window and window > loop.session.budgets.window:
        told.append(f"The model's window is only {loop.session.budgets.window:,}.")
    if controls.percent:
        told.append(
            f"CLAUDE_AUTOCOMPACT_PCT_OVERRIDE holds the trigger to {controls.percent:g}% of the window."
        )
    return " ".join([*told, _in_force(loop)])


def _in_force(loop: Loop) -> str:
    if not loop.session.controls.automatic:
        return "Auto-compaction is off: see /config."
    return f"This session compacts at {loop.session.budgets.trigger:,} tokens."


def _sizes(loop: Loop) -> dict[str, Option]:
    current, most = loop.session.controls.window, loop.session.budgets.window
    usual = f"up to {STANDARD_WINDOW // 1000}k, as every request pays for the whole view"
    return {
        name: Option(name, marked("" if size else usual, size == current))
        for name, size in _OFFERED.items()
        if not size or size <= most
    }
