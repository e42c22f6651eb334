"""The checks that a goal's condition rests on, against the runs in the ledger.

A summary reports and a condition wishes, so here the mood is ignored: "get the tests to pass" is read as
"the tests pass". What asks for a failure, allows exceptions or only mentions a check rests on none.
"""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from clew.engine.check.commands import Check, CheckRun, Outcome, checks_in, checks_of, file_name
from clew.engine.check.evidence import Evidence
from clew.engine.check.programs import INTERPRETER_PATTERN, NON_RUNNING_OPTIONS
from clew.engine.check.prose.sentences import Phrase, Sentence, sentences
from clew.engine.check.prose.vocabulary import NEGATIONS
from clew.engine.check.prose.words import has_any
from clew.engine.check.results import vocabulary as vocab
from clew.engine.check.results.claims import Claim
from clew.engine.check.results.reading import Reading, read
from clew.engine.check.results.record import RunRecord, how_it_ended
from clew.engine.check.results.subjects import Subject
from clew.engine.handoff.ledger import stages_of
from clew.shell.runs import Run, flatten, runs

_Requirement = Subject | str
"""A known check, or the text of any other command, such as a script."""

_COMMAND_OR_SCRIPT = r"`([a-z.][\w./-]* [^`]+|[\w./-]+\.sh|\./[\w/-]+)`|(?<!\S)([\w./-]+\.sh)\b"
_ONLY_PARSES_SCRIPT = r"sh -n\b"
_OUTCOME_BY_STATUS: dict[int | None, Outcome] = {0: "passed", None: "hidden"}
_OFF_TOPIC_WITH_FIX = 1  # words: "fix the parser tests", but not "fix the typo above the tests"


def unmet_checks(condition: str, evidence: Evidence) -> list[str]:
    """What the log shows instead, for each check that the condition needs and that does not now pass."""
    record = RunRecord(evidence)
    notes = (
        _against_command(one, evidence, record) if isinstance(one, str) else _against_check(one, record)
        for one in _requirements(condition)
    )
    return list(dict.fromkeys(filter(None, notes)))


def named_runs(condition: str, evidence: Evidence) -> list[CheckRun]:
    """Those that are checks only because the condition names them."""
    found = (_latest_run(one, evidence) for one in _requirements(condition) if isinstance(one, str))
    return [one for one in found if one and all(own.check.kind == "unknown" for own in checks_of(one.run))]


# What the condition requires


def _requirements(condition: str) -> Iterator[_Requirement]:
    for sentence in sentences(condition):
        if not has_any(sentence.words, vocab.EXCEPTING):
            yield from _requirements_in(sentence)


def _requirements_in(sentence: Sentence) -> Iterator[_Requirement]:
    """A bare name shares the wish of its neighbour: "lint and the tests pass", "fix the tests and lint"."""
    waiting: list[_Requirement] = []
    is_wanted = False
    for phrase in sentence.phrases:
        reading = read([word for word in phrase.words if word not in vocab.WISHING])
        # "`grep TODO src` finds nothing" wants an exit status of 1.
        commands = _other_commands(phrase) if _speaks_of_exiting_well(sentence.text) else []
        named: list[_Requirement] = [*(one for one in reading.subjects if one.kind != "unknown"), *commands]
        is_bare_name = bool(named) and reading.off_topic <= len(commands) and not reading.denies_success
        is_wanted = _wants_success(phrase, reading, commands) or (is_wanted and is_bare_name)
        if is_wanted:
            yield from (*waiting, *named)
        waiting = [*waiting, *named] if is_bare_name and not is_wanted else []


def _speaks_of_exiting_well(text: str) -> bool:
    return bool(re.search(vocab.EXITS_WELL_PATTERN, text))


def _other_commands(phrase: Phrase) -> list[str]:
    """The scripts that it names, and the commands that are no known check."""
    commands = (quoted or bare for quoted, bare in re.findall(_COMMAND_OR_SCRIPT, phrase.text))
    return [
        one for one in commands if " " not in one or all(check.kind == "unknown" for check in checks_in(one))
    ]


def _wants_success(phrase: Phrase, reading: Reading, commands: list[str]) -> bool:
    says_so = reading.states_success or (bool(commands) and _speaks_of_exiting_well(phrase.text))
    return (says_so and not reading.denies_success) or _asks_for_a_fix(reading)


def _asks_for_a_fix(reading: Reading) -> bool:
    """As in "fix the failing tests"."""
    words = reading.words
    is_of_checks = has_any(words, vocab.IN_NEED_OF_MENDING) or reading.off_topic <= _OFF_TOPIC_WITH_FIX
    return is_of_checks and has_any(words, vocab.TO_MEND) and not has_any(words, NEGATIONS)


# Whether the log shows it


def _against_check(subject: Subject, record: RunRecord) -> str | None:
    # "The tests pass" is not made true by running one of them after the suite has failed.
    suite = replace(subject, is_whole=True)
    if subject.kind == "tests" and not (subject.names or subject.is_unit) and record.has_run(suite):
        subject = suite
    return record.contradiction(Claim(replace(subject, count=None), start=0, end=0, says="passed"))


def _against_command(command: str, evidence: Evidence, record: RunRecord) -> str | None:
    if found := _latest_run(command, evidence):
        return record.staleness(found) if found.outcome == "passed" else how_it_ended(found)
    # A line of several commands has no one status here, so that it ran is all that code can ask.
    is_compound = len(_innermost(command)) > 1
    has_run = is_compound and any(command in run.ran.command for run in evidence.ledger.runs.values())
    return None if has_run else f"the log has no run of `{command}`"


def _latest_run(command: str, evidence: Evidence) -> CheckRun | None:
    """Of one that is no known check, such as a script. Only its exit status can speak for it."""
    named = _innermost(command)
    if len(named) != 1 or not (wanted := _launched(named[0])):
        return None
    program = wanted[0]
    for run in reversed(evidence.ledger.runs.values()):
        stages = stages_of(run.ran) if program in run.ran.command else ()  # spares the rest the parser
        for stage in reversed(stages):
            if _launches(stage.command, wanted):
                outcome = _OUTCOME_BY_STATUS.get(stage.status, "failed")
                return CheckRun(Check("unknown", command), outcome, run)
    return None


def _innermost(command: str) -> list[Run]:
    return [one for one in flatten(runs(command)) if not one.inner]


def _launched(run: Run) -> list[str]:
    """The program's or script's name, and its arguments: `python bin/a.py` and `./a.py` are the same."""
    words = [word.text for word in run.words]
    if len(words) > 1 and re.fullmatch(INTERPRETER_PATTERN, run.program or ""):
        del words[0]
    return [file_name(words[0]), *words[1:]] if words else []


def _launches(stage: str, wanted: list[str]) -> bool:
    """To name a script, as `cat` and `chmod` do, or to ask for its `--help`, is not to run it."""
    if re.search(_ONLY_PARSES_SCRIPT, stage):
        return False
    return any(
        words[: len(wanted)] == wanted and not has_any(words[len(wanted) :], NON_RUNNING_OPTIONS)
        for words in map(_launched, flatten(runs(stage)))
    )
