"""The checks that a goal's condition rests on, against the runs in the ledger.

A summary reports and a condition wishes, so here the mood is ignored: "get the tests to pass" is read as
"the tests pass". What asks for a failure, allows exceptions or only mentions a check rests on none.
"""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from clew.engine.check.check_claims import Claim
from clew.engine.check.check_phrases import PARTIAL, Reading, Subject, read
from clew.engine.check.checks import ENDINGS, CheckRecord, cited
from clew.engine.check.commands import Check, CheckRun, Outcome, checks_in, checks_of
from clew.engine.check.evidence import Evidence
from clew.engine.check.prose import NEGATIONS, Phrase, Sentence, sentences, vocabulary
from clew.engine.handoff.ledger import stages_of
from clew.shell.runs import Run, flatten, runs

_MOOD = vocabulary(
    "make makes sure get gets keep keeps going ensure until till must should shall need needs to"
)
_MENDING = vocabulary("fix fixed repair repaired resolve resolved")
_TROUBLE = vocabulary("failing failed failure failures broken red error errors")
_EXITS_WELL = r"(?i)\b(pass(es|ing)?|succe\w+|green|exit\w*( with)?( code| status)? (0|zero))\b"
_COMMAND = r"`([a-z.][\w./-]* [^`]+|[\w./-]+\.sh|\./[\w/-]+)`|(?<!\S)([\w./-]+\.sh)\b"
_INTERPRETER = r"source|\.|python[\d.]*|node|ruby|perl"  # `runs` sees through a shell itself
_ONLY_PARSES = r"sh -n\b"
_ONLY_TELLS = vocabulary("--help --version --list --dry-run")
_BY_STATUS: dict[int | None, Outcome] = {0: "passed", None: "hidden"}
_EXCEPTING = PARTIAL | vocabulary("unless excluding ignoring")


def unmet_checks(condition: str, evidence: Evidence) -> list[str]:
    """What the log shows instead, for each check that the condition needs and that does not now pass."""
    record = CheckRecord(evidence)
    notes: list[str | None] = []
    for needed in (one for sentence in sentences(condition) for one in _rests_on(sentence)):
        if isinstance(needed, str):
            notes.append(_against_command(needed, evidence, record))
            continue
        # "The tests pass" is not made true by running one of them after the suite has failed.
        suite = replace(needed, whole=True)
        is_suite = needed.kind == "tests" and not (needed.names or needed.unit) and record.has_run(suite)
        claim = Claim(replace(suite if is_suite else needed, count=None), 0, 0, "passed")
        notes.append(record.against(claim, is_history=False))
    return list(dict.fromkeys(filter(None, notes)))


def named_runs(condition: str, evidence: Evidence) -> list[CheckRun]:
    """Those that are checks only because the condition names them."""
    needed = (one for sentence in sentences(condition) for one in _rests_on(sentence))
    found = (_latest_run(one, evidence) for one in needed if isinstance(one, str))
    return [one for one in found if one and all(own.check.kind == "unknown" for own in checks_of(one.run))]


def _rests_on(sentence: Sentence) -> Iterator[Subject | str]:
    """Checks by their kind, and commands by their text."""
    if not _EXCEPTING.isdisjoint(sentence.words):
        return
    waiting: list[Subject | str] = []
    shared = False
    for phrase in sentence.phrases:
        reading = read([word for word in phrase.words if word not in _MOOD])
        # "`grep TODO src` finds nothing" wants an exit status of 1.
        commands = _unknown_commands(phrase) if re.search(_EXITS_WELL, sentence.text) else []
        named: list[Subject | str] = [*(one for one in reading.subjects if one.kind != "unknown"), *commands]
        is_bare = bool(named) and reading.strangers <= len(commands) and not reading.denied
        # "Lint and the tests pass" and "fix the failing tests and lint" share one predicate.
        wants = _wants_success(reading) or bool(
            commands and re.search(_EXITS_WELL, phrase.text) and not reading.denied
        )
        shared = wants or (shared and is_bare)
        if shared:
            yield from (*waiting, *named)
        waiting = [*waiting, *named] if is_bare and not shared else []


def _unknown_commands(phrase: Phrase) -> list[str]:
    commands = (quoted or bare for quoted, bare in re.findall(_COMMAND, phrase.text))
    return [
        one for one in commands if " " not in one or all(check.kind == "unknown" for check in checks_in(one))
    ]


def _wants_success(reading: Reading) -> bool:
    words = reading.words
    if reading.succeeds and not reading.denied:
        return True
    is_of_checks = not _TROUBLE.isdisjoint(words) or reading.strangers <= 1
    return is_of_checks and not _MENDING.isdisjoint(words) and NEGATIONS.isdisjoint(words)


def _against_command(command: str, evidence: Evidence, record: CheckRecord) -> str | None:
    if found := _latest_run(command, evidence):
        return record.stale(found) if found.outcome == "passed" else cited(found, ENDINGS[found.outcome])
    # A line of several commands has no one status here, so that it ran is all that code can ask.
    is_compound = sum(not one.inner for one in flatten(runs(command))) > 1
    has_run = is_compound and any(command in run.ran.command for run in evidence.ledger.runs.values())
    return None if has_run else f"the log has no run of `{command}`"


def _latest_run(command: str, evidence: Evidence) -> CheckRun | None:
    """Of one that is no known check, such as a script. Only its exit status can speak for it."""
    named = [one for one in flatten(runs(command)) if not one.inner]
    if len(named) != 1 or not (wanted := _launched(named[0])):
        return None
    for run in reversed(evidence.ledger.runs.values()):
        for stage in reversed(stages_of(run.ran)) if wanted[0] in run.ran.command else ():
            launched = () if re.search(_ONLY_PARSES, stage.command) else flatten(runs(stage.command))
            if any(_is_run_of(wanted, _launched(one)) for one in launched):
                return CheckRun(Check("unknown", command), _BY_STATUS.get(stage.status, "failed"), run)
    return None


def _launched(run: Run) -> list[str]:
    """The program's or script's name, and its arguments: `python bin/a.py` and `./a.py` are the same."""
    words = [word.text for word in run.words]
    if words[1:] and re.fullmatch(_INTERPRETER, run.program or ""):
        del words[0]
    return [words[0].rpartition("/")[2], *words[1:]] if words else []


def _is_run_of(wanted: list[str], words: list[str]) -> bool:
    """To name a script, as `cat` and `chmod` do, is not to run it."""
    return words[: len(wanted)] == wanted and _ONLY_TELLS.isdisjoint(words[len(wanted) :])
