"""Claims that a check passed, against the runs in the ledger."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations

from clew.engine.check.check_claims import Claim, check_claims
from clew.engine.check.check_phrases import Subject, test_names
from clew.engine.check.commands import CheckRun, Kind, check_runs, may_have_run
from clew.engine.check.evidence import Evidence, Finding
from clew.engine.check.prose import FORBIDS, Sentence
from clew.engine.events import address
from clew.engine.handoff.ledger import KEPT_RUNS
from clew.engine.quoting import one_line

_NAMES = {
    "tests": "the tests",
    "lint": "a linter",
    "types": "a type check",
    "build": "a build",
    "any": "any check",
}
ENDINGS = {
    "failed": "failed",
    "stopped": "was stopped before it finished",
    "hidden": "had its status hidden",
}
_SUPPORTS = ("passed", "unclear")
# A change to one of these is taken to leave a check as good as it was.
_NOT_CODE = r"(?i)(\.(mdx?|rst|txt|adoc|log|out|png|jpg|svg|gitignore)|/(license|changelog|readme))$"
_TEST_FILE = r"\.\w{1,4}(::|$)"
_WORD_OF_CI = r"(?i)\b(ci|gh|glab|curl|git push|actions|pipeline|green)\b"
_DISOWNS = r"(are|is|now) (stale|out of date)|n[o']t (been |yet )*re-?(run|checked|tested|verified)"
_SHOWN = 70  # characters of a command or a path
_SUMMED = 30  # the latest counts, any two of which a summary may have added


def check_findings(sentences: Sequence[Sentence], evidence: Evidence) -> Iterator[Finding]:
    record = CheckRecord(evidence)
    for claim, is_history in claims_of_success(sentences):
        if note := record.against(claim, is_history=is_history):
            yield Finding(claim.start, claim.end, note)


def claims_of_success(sentences: Sequence[Sentence]) -> Iterator[tuple[Claim, bool]]:
    """Each with whether it speaks of an earlier time."""
    found = [(sentence, claim) for sentence in sentences for claim in check_claims(sentence)]
    # "All tests pass", above a list of tests, means those.
    listing = {one.above[0].start for one, claim in found if one.above and test_names(claim.subject.names)}
    claims = [claim for _, claim in found if not (claim.subject.whole and claim.start in listing)]
    last_word = {claim.subject.kind: claim.start for claim in claims}
    hinted = (one for one in sentences if not {"not", "stale", "date"}.isdisjoint(one.words))
    disowned = max((one.start for one in hinted if re.search(_DISOWNS, one.text)), default=-1)
    for claim in claims:
        # A summary that tells the story in order is held to the present only by its last word on a check.
        subject = claim.subject
        is_superseded = bool(claim.past or subject.names) and claim.start < last_word[subject.kind]
        if claim.says != "failed":
            yield claim, claim.dated or is_superseded or claim.start <= disowned


class CheckRecord:
    """The checks that the ledger holds, to be asked about one claim at a time."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._ledger = evidence.ledger
        self._delegated = evidence.ledger.last_delegation(evidence.history)

    @cached_property
    def _runs(self) -> list[CheckRun]:
        return check_runs(self._ledger.runs.values())

    def has_run(self, subject: Subject) -> bool:
        return bool(self._covering(subject))

    def proves(self, claim: Claim, *, is_history: bool) -> bool:
        """Stricter than having nothing against it."""
        subject = claim.subject
        if subject.kind == "unknown":
            return any(
                subject.tool in run.ran.command and not run.failed for run in self._ledger.runs.values()
            )
        covering = self._covering(subject)
        if not covering or self.against(claim, is_history=is_history):
            return False
        if is_history:
            return any(one.outcome == "passed" or one.run.once_passed for one in covering)
        return claim.says == "ran" or covering[0].outcome == "passed"

    def against(self, claim: Claim, *, is_history: bool) -> str | None:
        """What the log shows instead, if it contradicts the claim. `is_history`: it is of an earlier time."""
        subject = claim.subject
        if subject.kind == "unknown":
            return None if self._delegated else self._unheard_of(subject.tool)
        covering = self._covering(subject)
        may_be_outdated = not covering or (
            not self._evidence.is_strict and (is_history or self._delegated > covering[0].run.id)
        )
        if self._delegated and may_be_outdated:
            return None
        if subject.names and self._ledger.forgot_runs:
            return None
        if not covering:
            # Absence alone is held only against plain words, or a subject that can be nothing but a check.
            is_sure = subject.tool or subject.whole or subject.kind in ("lint", "types")
            return self._never_ran(subject) if is_sure or claim.says == "passed" else None
        if self._lacks(subject):
            name = "CI" if subject.tool == "ci" else f"`{one_line(subject.tool, _SHOWN)}`"
            return f"the log has no run of {name}"
        return None if claim.says == "ran" else self._against_a_pass(subject, covering, is_history=is_history)

    def _against_a_pass(self, subject: Subject, covering: list[CheckRun], *, is_history: bool) -> str | None:
        """The check ran. Did it pass, with that count, and after the last edit?"""
        latest = covering[0]
        ever_passed = any(one.outcome in _SUPPORTS or one.run.once_passed for one in covering)
        if is_history and ever_passed:
            return self._miscounted(subject, latest)
        # Of the same kind, but too narrow to cover the claim.
        newer = [one for one in self._of(subject.kind) if one.run.id > latest.run.id and subject.whole]
        if latest.outcome not in _SUPPORTS:
            if subject.count in self._ledger.counts and self._is_part(subject):
                return None
            since = f"; since then only {cited(newer[0], 'ran')}" if newer else ""
            return cited(latest, ENDINGS[latest.outcome]) + since if _speaks_for(latest, subject) else None
        if newer and newer[0].outcome == "failed":
            return cited(newer[0], "has failed since")
        return self._miscounted(subject, latest) or self.stale(latest)

    def _lacks(self, subject: Subject) -> bool:
        """A check of its kind ran, but not the one that it names."""
        if not subject.tool or self._delegated or self._ledger.forgot_runs:
            return False
        if subject.tool == "ci":
            # It runs elsewhere, so the user or any command may have brought word of it.
            said = (one.text for one in self._evidence.words.said)
            commands = (run.ran.command for run in self._ledger.runs.values())
            return not any(re.search(_WORD_OF_CI, text) for text in (*said, *commands))
        return not any(may_have_run(one.run.ran.command, subject.tool) for one in self._runs)

    def _unheard_of(self, command: str) -> str | None:
        """Of a commit, a push, or a program that is no known check. A script or the user may have run it."""
        ran = [run.ran.command for run in self._ledger.runs.values()]
        said = [one.text.lower() for one in self._evidence.words.said if not re.search(FORBIDS, one.text)]
        is_git = command.startswith("git ")
        word = command.split()[1 if is_git else 0]
        hosts = self._of("unknown") if is_git else self._runs
        is_unseen = len(ran) >= KEPT_RUNS or any(may_have_run(one.run.ran.command, word) for one in hosts)
        if is_unseen or any(word in text for text in (*ran, *said)):
            return None
        return f"the log has no run of `{one_line(command, _SHOWN)}`"

    def _of(self, *kinds: Kind) -> list[CheckRun]:
        return [one for one in self._runs if one.check.kind in kinds]

    def _covering(self, subject: Subject) -> list[CheckRun]:
        """The runs that could be what a claim speaks of, the newest first."""
        if subject.kind == "any":
            return self._covering_all(subject.tool)
        own = self._of(subject.kind)
        own = [one for one in own if subject.tool in one.check.command] or own
        # What may imply a check does not outrank that check's own run, unless it had to compile the code.
        implying = [
            one
            for one in self._runs
            if subject.kind in one.check.implies
            and one.outcome == "passed"
            and (not own or one.check.implies[1:])
        ]
        found = sorted([*own, *self._of("any"), *implying], key=lambda one: -one.run.id)
        if subject.kind == "tests" and (subject.whole or subject.names):
            return [one for one in found if not one.check.targets or _is_named(one, subject)]
        return found

    def _covering_all(self, command: str) -> list[CheckRun]:
        known = self._of("tests", "lint", "types", "build", "any")
        if named := [one for one in known if command and command in one.run.ran.command]:
            return named
        # "All checks pass" is as good as the worst of them.
        since = next((one.run.id for one in self._of("any")), 0)
        latest = {one.check.kind: one for one in reversed(known) if one.run.id >= since}
        return [one for one in latest.values() if one.outcome not in _SUPPORTS] + known

    def _never_ran(self, subject: Subject) -> str | None:
        focused, scripts = self._of(subject.kind), self._of("unknown")
        if not focused:
            return None if scripts else f"the log has no run of {_NAMES[subject.kind]}"
        if any(one.run.printed.tests is not None for one in scripts):
            return None
        others = len({one.check.targets for one in focused}) - 1
        only = "only " + cited(focused[0], "and other parts ran" if others else "ran")
        if subject.whole:
            return f"{only}; the full suite did not"
        # Any other name may be that of a test inside a file that ran.
        files = [name for name in subject.names if re.search(_TEST_FILE, name)]
        files += [
            f"the {name} tests" for name in subject.names if name in ("integration", "e2e", "end-to-end")
        ]
        ran_files = all(re.search(_TEST_FILE, one.check.targets[0]) for one in focused)
        return f"{only}; {one_line(files[0], _SHOWN)} did not" if files and ran_files else None

    def _miscounted(self, subject: Subject, latest: CheckRun) -> str | None:
        printed, count = self._ledger.counts, subject.count
        is_complete = self._ledger.has_every_count and not self._delegated and latest.run.printed.tests
        if not (count and printed and is_complete) or subject.kind != "tests":
            return None
        # A larger number than any printed may add runs up.
        sums = {*printed, sum(printed), *map(sum, combinations(printed[-_SUMMED:], 2))}
        if self._is_part(subject) or count in sums:
            return None
        return f"no run printed a count of {count}; {cited(latest, 'ran last')}"

    def _is_part(self, subject: Subject) -> bool:
        """Whether it may count only some of the tests in a run."""
        return not (subject.whole or subject.total) and (subject.count or 0) < max(self._ledger.counts)

    def stale(self, latest: CheckRun) -> str | None:
        """Names a change to the code since this run passed, if there is one."""
        if latest.outcome != "passed":
            return None
        run, inside = latest.run, self._evidence.start.rstrip("/") + "/"
        edits = [(path, address(at)) for path, at in reversed(self._ledger.changed.items()) if at > run.since]
        # A deletion has no time of its own.
        timed = (one for one in self._evidence.git_changes if one.status != "deleted")
        edits += [(one.path, "on disk") for one in timed if one.at > run.at]
        for path, source in edits:
            if path.startswith(inside) and not re.search(_NOT_CODE, path):
                shown = one_line(path.removeprefix(inside), _SHOWN)
                return f"{cited(latest, 'ran')} before {shown} changed ({source})"
        return None


def _is_named(found: CheckRun, subject: Subject) -> bool:
    targets = [target.lower().removeprefix("./").rstrip("/.") for target in found.check.targets]
    names = [name.lower().removeprefix("./") for name in subject.names]
    return any(name in target or target in name for name in names for target in targets)


def _speaks_for(found: CheckRun, subject: Subject) -> bool:
    """Whether its failure is that of what a claim names, and not just of something that ran with it."""
    if subject.names:
        target = " ".join(found.check.targets).lower()
        is_wider = any(name.lower().removeprefix("./") not in target for name in test_names(subject.names))
        return len(found.check.targets) == 1 and not is_wider
    if found.check.kind == "any" and subject.kind != "any":
        return subject.kind == "tests" and not subject.unit and found.run.printed.tests is False
    return True


def cited(found: CheckRun, verb: str) -> str:
    return f"`{one_line(found.check.command, _SHOWN)}` {verb} ({address(found.run.id)})"
