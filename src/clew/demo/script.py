"""The demo's stand-in for a model. Its summary holds no facts, to show what Clew keeps by itself."""

from typing import Any

from clew.demo.task import BUG, MONTHS, TEST_COMMAND
from clew.engine.events import Reply, Text, ToolCall, Usage
from clew.engine.request import Request
from clew.engine.size.limits import STANDARD_WINDOW, Capacity
from clew.providers.model import Report

_SUMMARY = "Work on the task is under way. (This scripted summary holds no facts, on purpose.)"


def _step(text: str, tool: str, **arguments: Any) -> Reply:
    return Reply((Text(text), ToolCall("", tool, arguments)))


_REPLIES = [
    _step("First I will see the failure.", "Bash", command=TEST_COMMAND),
    _step("The total is short. Now the test.", "Read", file_path="test_totals.py"),
    *(
        _step(f"Is anything odd in {month.title()}?", "Read", file_path=f"sales/{month}.csv")
        for month in MONTHS[:3]
    ),
    _step("Those prices are well formed, so I will look at the code.", "Read", file_path="totals.py"),
    _step(
        "4.35 * 100 is 434.99999999999994, and int() cuts that to 434. It should round.",
        "Edit",
        file_path="totals.py",
        old_string=BUG,
        new_string=BUG.replace("int", "round"),
    ),
    *(
        _step(f"Will rounding do for {month.title()} too?", "Read", file_path=f"sales/{month}.csv")
        for month in MONTHS[3:]
    ),
    _step(
        "Every price has two decimals, so rounding is exact. Now the test again.",
        "Bash",
        command=TEST_COMMAND,
    ),
    Reply(
        (Text("Fixed in totals.py:5: cents() cut off the float instead of rounding it. The test passes."),)
    ),
]


class ScriptedModel:
    capacity = Capacity("scripted", STANDARD_WINDOW, max_output=32_000, one_slot=True)
    small = False

    def __init__(self) -> None:
        self._replies = iter(_REPLIES)

    async def reply(self, request: Request, report: Report, *, patience: float | None = None) -> Reply:
        return Reply((Text(_SUMMARY),)) if request.instruction else next(self._replies)

    def cost(self, usage: Usage) -> float:
        return 0.0

    async def close(self) -> None:
        pass
