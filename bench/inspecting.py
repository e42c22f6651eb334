"""How quick the page of `clew inspect` is. Run it: PYTHONPATH=tests python -m bench.inspecting

The session is the real loop's, with a scripted model that reads another 2 KB file at each step.
"""

import asyncio
import os
import subprocess
import time
from pathlib import Path
from statistics import median

import click

from bench.harness.report import Row
from clew.agent.agent import Agent
from clew.agent.options import Options
from clew.engine.events import Reply, Text, ToolCall, Usage
from clew.engine.size.counting import weigh_messages, weigh_preamble
from clew.engine.size.limits import Capacity
from support import environment
from support.browser import Inspector, chromium
from support.command import CLEW
from support.sessions import log_path, prose

_REPEATS = 5
# From the event that a person's action fires to the next frame's being painted.
_TIMED = """async ([id, value, type]) => {
    const target = document.getElementById(id), began = performance.now();
    target.value = value;
    target.dispatchEvent(new Event(type));
    await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
    return performance.now() - began;
}"""


class _Reader:
    capacity = Capacity("scripted", 200_000, 32_000, one_slot=True)
    small = False

    def __init__(self, project: Path, steps: int) -> None:
        self._project, self._steps = project, iter(range(1, steps))

    async def reply(self, request, report, *, patience=None) -> Reply:
        usage = Usage(weigh_preamble(request.preamble) + weigh_messages(request.messages), output=50)
        if request.instruction or not (step := next(self._steps, 0)):
            return Reply((Text(prose(1_000)),), usage=usage)
        (self._project / f"m{step}.py").write_text(f"symbol_{step}_\n{prose(500, step)}")
        read = ToolCall("", "Read", {"file_path": f"m{step}.py"})
        return Reply((Text(prose(40, -step)), read), usage=usage)

    def cost(self, usage: Usage) -> None:
        return None

    async def close(self) -> None:
        pass


async def _working(project: Path, env: dict[str, str], steps: int) -> None:
    async with Agent(Options(project, env), lambda _: None, model=_Reader(project, steps)) as agent:
        result = await agent.send("Read.")
    assert result.ending == "completed", result.text


def _writing(project: Path, env: dict[str, str], page: Path) -> float:
    began = time.perf_counter()
    subprocess.run([CLEW, "inspect", "-o", page], cwd=project, env=env, check=True, capture_output=True)
    return 1000 * (time.perf_counter() - began)


def _using(inspector: Inspector, steps: int) -> dict[str, float]:
    page = inspector.page

    def search(query: str) -> float:
        """Without the pause that typing is given."""
        page.locator("#query").evaluate("(field, query) => field.value = query", query)
        return page.evaluate(_TIMED, ["exact", "", "change"])

    page.evaluate("new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)))")
    times = {
        "Load it": page.evaluate("performance.now()"),
        "Open a step": page.evaluate(_TIMED, ["number", steps // 2, "change"]),
        "Search for a word in every output": search("parser"),
        "Search for a name in one output": search(f"symbol_{steps // 2}_"),
    }
    assert "removed it" in inspector.text("#verdict")
    assert not inspector.problems
    page.close()
    return times


@click.command(help=__doc__)
@click.option("--steps", type=click.IntRange(1_000), default=5_000)
def main(steps: int) -> None:
    with environment.scratch_folder() as folder:
        project, page = Path(folder, "project"), Path(folder, "page.html")
        project.mkdir()
        env = environment.from_scratch(Path(folder, "home"))
        os.environ.clear()
        os.environ.update(env)
        asyncio.run(_working(project, env, steps))
        print(f"{steps:,} steps, load {os.getloadavg()[0]:.1f}")
        print(Row("Write the page", median(_writing(project, env, page) for _ in range(_REPEATS)), "ms"))
        print(Row("  its size", page.stat().st_size / 1e6, "MB"))
        print(Row("  the log's", log_path(env).stat().st_size / 1e6, "MB"))
        with chromium() as browser:
            runs = [_using(Inspector(browser, page), steps) for _ in range(_REPEATS)]
        for name in runs[0]:
            print(Row(name, median(run[name] for run in runs), "ms"))


if __name__ == "__main__":
    main()
