"""The handoff as a page that a person can read."""

import re
from collections.abc import Iterable, Iterator

from clew.engine.events import address
from clew.engine.handoff.ledger_text import changed_files, commands_run, running_jobs
from clew.engine.handoff.message import checked
from clew.engine.handoff.summary import conclusions
from clew.engine.handoff.surroundings import Surroundings
from clew.engine.state import State

# Each section, with the words by which a heading in the summary belongs to it.
SECTIONS = {
    "Goal": "goal|objective|intent",
    "Decisions": "decision|dead end|detail|snippet",
    "Changed": "changed",
    "Evidence": "done|finished|completed|evidence",
    "Open risks": "risk|question",
    "Next": "next|pending|remaining",
    "Pinned": "",
}
_HEADING = (
    r"(?:#+ *(?P<marked>.*)|(?:[-*] |\d+\. )?\**(?P<label>[A-Z][\w ,/]{2,30}?)\**(?::\**(?P<rest>.*))?)"
)
_LATEST_TOKENS = 600
_LISTED_TASKS = 100


def render_handoff_page(state: State, around: Surroundings) -> str:
    ledger, words = state.ledger, state.words
    summary = checked(state.summary, state, around)
    sections: dict[str, list[str]] = {name: [] for name in SECTIONS}
    if words.gave_way:
        sections["Goal"] += [f"{words.gave_way} earlier messages are only in the log: clew recall user", ""]
    for said in words.said:
        asked = f", answering: {said.asked}" if said.asked else ""
        quoted = (f"> {line}".rstrip() for line in said.text.splitlines())
        sections["Goal"] += [f"The user said ({address(said.id)}, {said.status}){asked}", *quoted, ""]
    sections["Changed"] += _bullets(changed_files(ledger, around, state.start))
    sections["Evidence"] += _bullets(commands_run(ledger, around, state.start))
    if ledger.question:
        sections["Open risks"] += _bullets([f"Not answered: {ledger.question}"])
    sections["Next"] += _open_work(state, around)
    if carried := summary.carried.lines():
        sections["Decisions"] += [*carried, ""]
    for name, lines in _by_section(summary.text).items():
        sections[name] += ["From the model's summary:", *lines, ""]
    if summary.corrections:
        sections["Decisions"] += ["As you corrected the summary:", *summary.corrections]
    if latest := [*summary.conclusions, *conclusions(state.view, _LATEST_TOKENS, state.meter.count)[-3:]]:
        sections["Next"] += ["The agent's latest remarks:", *_bullets(latest)]
    sections["Pinned"] += [f"{pin.text}\n" for pin in words.pins]
    sections["Pinned"] += _bullets(f"Forbidden: `{each.rule}`" for each in state.forbidden)

    branch = f", on the branch {around.branch}" if around.branch else ""
    page = [f"# Handoff\n\nWork in {ledger.cwd}{branch}."]
    page += [
        f"## {name}\n\n" + ("\n".join(lines).strip() or "Nothing recorded.")
        for name, lines in sections.items()
    ]
    return "\n\n".join(page) + "\n"


def _open_work(state: State, around: Surroundings) -> Iterator[str]:
    if around.plan:
        yield from (f"Plan: {around.plan}", "")
    if tasks := around.tasks:
        more = [f"(and {len(tasks) - _LISTED_TASKS} more)"] if len(tasks) > _LISTED_TASKS else []
        yield from ("Tasks:", *_bullets([*tasks[:_LISTED_TASKS], *more]))
    if jobs := running_jobs(state.ledger):
        yield from ("Begun in the background, with no result yet:", *_bullets(jobs))


def _bullets(items: Iterable[str]) -> list[str]:
    lines = [f"- {item}" for item in items]
    return [*lines, ""] if lines else []


def _by_section(summary: str) -> dict[str, list[str]]:
    """No format is required of a summary, so what has no known heading stays where the last one put it."""
    sections: dict[str, list[str]] = {}
    name, fenced = "Decisions", False
    for line in summary.splitlines():
        fenced ^= line.startswith("```")
        heading = None if fenced else re.fullmatch(_HEADING, line.rstrip())
        if heading:
            title = (heading["marked"] or heading["label"] or "").strip("*: ").lower()
            known = (name for name, words in SECTIONS.items() if words and re.search(rf"\b({words})", title))
            name = next(known, name)
            if title == name.lower() and not (heading["rest"] or "").strip():
                continue
            line = re.sub(r"^#+", "###", line)
        if line.strip() or sections.get(name):
            sections.setdefault(name, []).append(line)
    return sections
