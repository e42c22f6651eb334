"""Holds claims that a check passed against the runs in the ledger."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations

from clew.engine.check.commands import CheckRun, check_runs, may_have_run
from clew.engine.check.evidence import Evidence, Finding
from clew.engine.check.programs import Kind
from clew.engine.check.prose.sentences import Sentence
from clew.engine.check.prose.vocabulary import FORBIDDING_PATTERN
from clew.engine.check.results.claims import Claim, claims_of_success
from clew.engine.check.results.subjects import Subject, test_names
from clew.engine.check.results.vocabulary import SEPARATE_SUITES
from clew.engine.events import address
from clew.engine.handoff.ledger import KEPT_RUNS
from clew.engine.quoting import one_line

_KIND_NAMES = {
    "tests": "the tests",
    "lint": "a linter",
    "types": "a type check",
    "build": "a build",
    "any": "any check",
}
_ENDINGS = {
    "passed": "passed",
    "failed": "failed",
    "stopped": "was stopped before it finished",
    "hidden": "had its status hidden",
}
# A change to one of these is taken to leave a check as good as it was.
_NOT_CODE = r"(?i)(\.(mdx?|rst|txt|adoc|log|out|png|jpg|svg|gitignore)|/(license|changelog|readme))$"
_TEST_FILE = r"\.\w{1,4}(::|$)"
_NEWS_OF_CI = r"(?i)\b(ci|gh|glab|curl|git push|actions|pipeline|green)\b"
_LONGEST_SHOWN = 70  # characters of a command or a path
_SUMMED_COUNTS = 30  # the latest, any two of which a summary may have added up


def result_findings(sentences: Sequence[Sentence], evidence: Evidence) -> Iterator[Finding]:
    record = RunRecord(evidence)
    for claim in claims_of_success(sentences):
        if note := record.contradiction(claim):
            yield Finding(claim.start, claim.end, note)


class RunRecord:
    """The checks that the ledger holds, to be asked about one claim at a time."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._ledger = evidence.ledger
        self._last_unseen = evidence.ledger.last_delegation(evidence.history)
        """The latest event that may have run checks without the ledger's knowledge, or 0."""

    def contradiction(self, claim: Claim) -> str | None:
        """What the log shows instead, if it contradicts the claim."""
        subject = claim.subject
        if subject.kind == "unknown":
            return self._command_never_ran(subject.tool)
        covering = self._covering(subject)
        if self._may_have_missed_the_run(claim, covering):
            return None
        if not covering:
            return self._check_never_ran(subject) if _is_unmistakable(claim) else None
        if self._only_other_tools_ran(subject):
            return f"the log has no run of {'CI' if subject.tool == 'ci' else _as_code(subject.tool)}"
        if claim.says == "ran":
            return None
        latest = covering[0]
        if claim.is_history and any(one.may_have_passed or one.run.once_passed for one in covering):
            return self._wrong_count(subject, latest)
        if not latest.may_have_passed:
            return self._did_not_pass(subject, latest)
        return (
            self._failed_since(subject, latest)
            or self._wrong_count(subject, latest)
            or self.staleness(latest)
        )

    def proves(self, claim: Claim) -> bool:
        """Whether the log shows a claimed pass, which is more than having nothing against it."""
        subject = claim.subject
        if subject.kind == "unknown":
            runs = self._ledger.runs.values()
            return any(subject.tool in run.ran.command and not run.failed for run in runs)
        covering = self._covering(subject)
        if not covering or self.contradiction(claim):
            return False
        if claim.is_history:
            return any(one.outcome == "passed" or one.run.once_passed for one in covering)
        return covering[0].outcome == "passed"

    def has_run(self, subject: Subject) -> bool:
        return bool(self._covering(subject))

    def staleness(self, check_run: CheckRun) -> str | None:
        """Names a change to the code since this run passed, if there is one."""
        if check_run.outcome != "passed":
            return None
        run, project = check_run.run, self._evidence.start.rstrip("/") + "/"
        edits = [(path, address(at)) for path, at in reversed(self._ledger.changed.items()) if at > run.since]
        # A deletion has no time of its own.
        timed = (one for one in self._evidence.git_changes if one.status != "deleted")
        edits += [(one.path, "on disk") for one in timed if one.at > run.at]
        for path, source in edits:
            if path.startswith(project) and not re.search(_NOT_CODE, path):
                shown = one_line(path.removeprefix(project), _LONGEST_SHOWN)
                return f"{_cited(check_run, 'ran')} before {shown} changed ({source})"
        return None

    # Which runs a claim could be about. Every list has the newest first.

    @cached_property
    def _runs(self) -> list[CheckRun]:
        return check_runs(self._ledger.runs.values())

    @cached_property
    def _commands(self) -> list[str]:
        """Checks or not."""
        return [run.ran.command for run in self._ledger.runs.values()]

    def _of_kind(self, kind: Kind) -> list[CheckRun]:
        return [one for one in self._runs if one.check.kind == kind]

    def _covering(self, subject: Subject) -> list[CheckRun]:
        """The runs that are wide enough to bear out a claim. The first is the one that decides."""
        if subject.kind == "any":
            return self._covering_all_checks(subject.tool)
        own = self._of_kind(subject.kind)
        own = [one for one in own if subject.tool in one.check.command] or own
        implying = [
            one for one in self._runs if subject.kind in one.check.implies and one.outcome == "passed"
        ]
        if own:  # then what only may have included the check does not count
            implying = [one for one in implying if one.check.compiles]
        found = sorted([*own, *self._of_kind("any"), *implying], key=lambda one: -one.run.id)
        if subject.kind == "tests" and (subject.is_whole or subject.names):
            return [one for one in found if not one.check.targets or _targets_match(one, subject)]
        return found

    def _covering_all_checks(self, command: str) -> list[CheckRun]:
        """The claim "all checks pass" is as good as the worst of them, since the last `make check`."""
        known = [one for one in self._runs if one.check.kind != "unknown"]
        if named := [one for one in known if command and command in one.run.ran.command]:
            return named
        since = next((one.run.id for one in self._of_kind("any")), 0)
        latest_by_kind = {one.check.kind: one for one in reversed(known) if one.run.id >= since}
        return [one for one in latest_by_kind.values() if not one.may_have_passed] + known

    def _narrower_since(self, subject: Subject, latest: CheckRun) -> CheckRun | None:
        """The last run of a part of the suite, if it came after the last run of the whole."""
        later = (one for one in self._of_kind(subject.kind) if one.run.id > latest.run.id)
        return next(later, None) if subject.is_whole else None

    def _may_have_missed_the_run(self, claim: Claim, covering: list[CheckRun]) -> bool:
        """The ledger may have forgotten it, or a subagent or an MCP tool may have made it."""
        if claim.subject.names and self._ledger.forgot_runs:
            return True
        if not self._last_unseen:
            return False
        if not covering:
            return True
        return not self._evidence.is_strict and (claim.is_history or self._last_unseen > covering[0].run.id)

    # The check did not run

    def _command_never_ran(self, command: str) -> str | None:
        """Of a commit, a push, or a program that is no known check. A script or the user may have run it."""
        if self._last_unseen or len(self._commands) >= KEPT_RUNS:
            return None
        is_git = command.startswith("git ")
        name = command.removeprefix("git ").split()[0]
        launchers = self._of_kind("unknown") if is_git else self._runs
        if any(may_have_run(one.run.ran.command, name) for one in launchers):
            return None
        said = [one.text for one in self._evidence.words.said]
        mentions = [text.lower() for text in said if not re.search(FORBIDDING_PATTERN, text)]
        if any(name in text for text in (*self._commands, *mentions)):
            return None
        return f"the log has no run of {_as_code(command)}"

    def _check_never_ran(self, subject: Subject) -> str | None:
        """No run covers it, though an unknown script may have, and a part of it may have run."""
        parts, scripts = self._of_kind(subject.kind), self._of_kind("unknown")
        if not parts:
            return None if scripts else f"the log has no run of {_KIND_NAMES[subject.kind]}"
        if any(one.run.printed.tests is not None for one in scripts):
            return None
        missing = "the full suite" if subject.is_whole else _part_left_out(subject, parts)
        are_several = len({one.check.targets for one in parts}) > 1
        ran = _cited(parts[0], "and other parts ran" if are_several else "ran")
        return f"only {ran}; {missing} did not" if missing else None

    def _only_other_tools_ran(self, subject: Subject) -> bool:
        """As when the summary names pyright, and only mypy ran."""
        if not subject.tool or self._last_unseen or self._ledger.forgot_runs:
            return False
        if subject.tool == "ci":
            # It runs elsewhere, so the user or any command may have brought word of it.
            said = (one.text for one in self._evidence.words.said)
            return not any(re.search(_NEWS_OF_CI, text) for text in (*said, *self._commands))
        return not any(may_have_run(one.run.ran.command, subject.tool) for one in self._runs)

    # It ran, but not as claimed

    def _did_not_pass(self, subject: Subject, latest: CheckRun) -> str | None:
        # "46 tests pass" is true of "2 failed, 46 passed".
        counts_the_passes = subject.count in self._ledger.counts and self._may_count_a_part(subject)
        if counts_the_passes or not _is_to_blame(subject, latest):
            return None
        narrower = self._narrower_since(subject, latest)
        return how_it_ended(latest) + (f"; since then only {_cited(narrower, 'ran')}" if narrower else "")

    def _failed_since(self, subject: Subject, latest: CheckRun) -> str | None:
        narrower = self._narrower_since(subject, latest)
        return _cited(narrower, "has failed since") if narrower and narrower.outcome == "failed" else None

    def _wrong_count(self, subject: Subject, latest: CheckRun) -> str | None:
        if subject.kind != "tests" or not subject.count or not self._knows_counts(latest):
            return None
        printed = self._ledger.counts
        sums = {sum(printed), *map(sum, combinations(printed[-_SUMMED_COUNTS:], 2))}
        if subject.count in printed or subject.count in sums or self._may_count_a_part(subject):
            return None
        return f"no run printed a count of {subject.count}; {_cited(latest, 'ran last')}"

    def _knows_counts(self, latest: CheckRun) -> bool:
        has_them_all = self._ledger.has_every_count and not self._last_unseen
        return has_them_all and bool(self._ledger.counts and latest.run.printed.tests)

    def _may_count_a_part(self, subject: Subject) -> bool:
        """As "2 tests pass" may, of a run of 50."""
        is_total = subject.is_whole or subject.count_is_total
        return not is_total and (subject.count or 0) < max(self._ledger.counts)


def _is_unmistakable(claim: Claim) -> bool:
    """Only such a claim is marked for the mere lack of a run, which spares "the tests are thorough"."""
    subject = claim.subject
    can_only_be_a_check = bool(subject.tool) or subject.is_whole or subject.kind in ("lint", "types")
    return can_only_be_a_check or claim.says == "passed"


def _comparable(name: str) -> str:
    return name.lower().removeprefix("./")


def _targets_match(check_run: CheckRun, subject: Subject) -> bool:
    targets = [_comparable(target).rstrip("/.") for target in check_run.check.targets]
    names = map(_comparable, subject.names)
    return any(name in target or target in name for name in names for target in targets)


def _part_left_out(subject: Subject, parts: list[CheckRun]) -> str | None:
    """A file or a suite that the claim names. Any other name may be that of a test inside a file that ran."""
    if not all(one.check.targets and re.search(_TEST_FILE, one.check.targets[0]) for one in parts):
        return None
    named = [name for name in subject.names if re.search(_TEST_FILE, name)]
    named += [f"the {name} tests" for name in subject.names if name in SEPARATE_SUITES]
    return one_line(named[0], _LONGEST_SHOWN) if named else None


def _is_to_blame(subject: Subject, failure: CheckRun) -> bool:
    """Whether what a claim names has failed, and not just something that ran with it."""
    check = failure.check
    if subject.names:
        names = map(_comparable, test_names(subject.names))
        return len(check.targets) == 1 and all(name in check.targets[0].lower() for name in names)
    if check.kind == "any" and subject.kind != "any":  # `make check` failed, and only its output says where
        return subject.kind == "tests" and not subject.is_unit and failure.run.printed.tests is False
    return True


def how_it_ended(check_run: CheckRun) -> str:
    return _cited(check_run, _ENDINGS[check_run.outcome])


def _cited(check_run: CheckRun, verb: str) -> str:
    return f"{_as_code(check_run.check.command)} {verb} ({address(check_run.run.id)})"


def _as_code(command: str) -> str:
    return f"`{one_line(command, _LONGEST_SHOWN)}`"
