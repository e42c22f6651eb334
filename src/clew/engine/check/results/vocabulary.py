"""The English of reports on tests, lint, types and builds."""

from clew.engine.check.programs import TOOLS, Kind, by_word
from clew.engine.check.prose.vocabulary import NEGATIONS, USER, word_set

IDIOMS = {
    "typecheck": "type check, type checking, type-check, type-checking, type-checked, type checker",
    "typechecks": "type checks, type-checks",
    "typecheck errors": "type errors, type error, typescript errors",
    "all checks": "every check, each check",
    "all tests": "every package, all packages, all go packages",
    "ci": "github actions",
    "lint": "static analysis, style checks",
    "lint ok": "lint-clean, lint-free",
    "regressions ok": "no regressions, without regressions, zero regressions",
    "not": "far from, out of date",
    "code": "updated code, updated module",
    "earlier": "at one point, at the time, first version",
    "failing": "previously failing, were failing, was red",
    "exit": """exited with, exited, exits, returned, exit code, exit status, exited with code,
        exited with status""",
    "ok": """error-free, to completion, back to normal, works, exit 0, exit code 0, exit status 0, exits 0,
        exited 0, exited with code 0, exited with status 0""",
    "all green": "nothing is failing, nothing fails",
    "tests hold": "is verified, fully tested, fully verified",
}

# Which check is meant

CHECK_NOUNS: dict[str, Kind] = TOOLS | by_word(
    {
        "tests": "test tests suite suites testsuite specs testing e2e smoke regressions",
        "lint": "lint lints linter linters linting",
        "types": "types typing typecheck typechecks typechecker",
        "build": "build builds rebuild rebuilt compile compiles compiled compilation compiler built",
        "any": "checks ci verification gates",
        "unknown": "black isort prettier bandit gofmt rustfmt",
    }
)
AMBIGUOUS_NOUNS = word_set("test types builds built smoke")
"""Alone, each is as likely to be a verb or an adjective."""
NOUN_TAILS = word_set("run runs step job check checks stage hook hooks output result results command ./")
"""These may finish a check's name: "the lint step"."""
TEST_NAME_PATTERN = r"(?:^|[`/:])(?:test_\w|Test[A-Z_]|tests?/\w)|[._](?:test|spec)\.\w"
COMMAND_PATTERN = r"`[a-z.][\w./=-]*+ [^(){}`=:][^(){}`]{0,200}+`"
"""A code span with a program and its arguments, and not a call or an assignment."""
GIT_COMMANDS = {"committed": "git commit", "pushed": "git push"}
WORK = word_set("fix change changes work branch everything")
"""What may be committed or pushed."""

# How much of it

WHOLE = word_set(
    """full entire whole complete everything repo repository project codebase board repo-wide project-wide
    broader wider global rest other others"""
)
ALL_TESTS = word_set("all every existing remaining")
NARROWING_PARTICIPLES = word_set("targeted focused affected related added")
NARROWING_NOUNS = word_set("e2e smoke")
SEPARATE_SUITES = word_set("integration e2e end-to-end")
PREPOSITIONS = word_set("in for of on under from")
NUMBERED = word_set("in step task phase python node exit")
"""A number after one of these counts no tests."""

# Success

PASSING = word_set("pass passes passed passing green")
"""These speak of checks even where none is named."""
SUCCESS = PASSING | word_set("clean cleanly succeed succeeds succeeded succeeding success successful")
SUCCESS |= word_set("successfully ok 100%")
TICKS = word_set("✅ ✓ ✔ ☑ 🟢 👍 [x]")
CONFIRMED = word_set("verified validated confirmed")
SATISFIES = word_set("satisfies clears")
CHECKING_VERBS = word_set("builds compiles typechecks")
"""Each names a check and says that it passes."""
VERDICTS = SUCCESS | TICKS | CONFIRMED | SATISFIES | CHECKING_VERBS
"""All that can mean success, given the right neighbours."""
AFTER_CHECKING_VERB = word_set("again now with on under fine") | {""}
AFTER_CONFIRMED = word_set("against by via with end") | {""}
REACHED = CONFIRMED | SATISFIES | word_set("got continue continues back red")
"""With one of these, "to pass" has happened."""
OBJECT_OPENERS = word_set("a an to up its it them")
PREDICATE_VERBS = word_set(
    "is are was were has have had now still all both found did ran look work hold remain"
)
RUNNING = word_set("ran run runs reran re-ran rerun re-run running executed execution invoked started")
RAN = word_set("ran reran re-ran")

# Failure, and its absence

TROUBLE = word_set(
    """fail fails failed failing failure failures red broken broke break breaks breaking error errors problem
    problems issue issues violations complains complained complaint complaints findings regressed"""
)
FAILURE = TROUBLE | word_set(
    """errored timed timeout hangs hung hanging crashed crashes skipped unknown unverified untested stale
    flaky killed unhappy incomplete inconclusive interrupted aborted cancelled stopped stalled cut hidden
    suppressed discarded lost outstanding open blocked non-zero nonzero rejects rejected flags flagged wrong
    missing exceeded down behind n/a tbd"""
)
PARTIAL = word_set("except excepting apart besides aside most mostly some almost nearly partially partial")
COMPLAINTS = TROUBLE | word_set("warning warnings diagnostics hitch incident surprises anything skipped")
"""To have none of these is a success."""
NONE_OF = (NEGATIONS - {"yet"}) | word_set("zero 0 free")
MENDED = word_set("gone resolved fixed cleared cleaned eliminated addressed")
ALL_COMPLAINTS = word_set("all both every remaining")
RECOVERY = word_set("now from")

# Talk of a check that is no result

DESCRIBING = word_set(
    """verify verifies assert asserts expect expects ensures cover covers covering verifying checking simulate
    simulates use uses call calls mock mocks helper helpers fixture fixtures directory script config
    configured coverage add added write wrote written create created update updated removed moved renamed how
    why live lives exist exists contain contains include includes take takes took slow exercise exercises
    installed available new"""
)
"""What a check is or does, or what was done to it."""
_UNFINISHED_OR_COUNTED = word_set("to left later next first only one two three four few many warnings")
NO_RESULT = DESCRIBING | USER | _UNFINISHED_OR_COUNTED
NO_RESULT_PATTERN = (
    r"[^a-z -]"  # code or numbers
    r"|\bun(?!affected)\w+ed\b"  # "unexercised"
    r"|\b(was|were|been) (?!fixed|unaffected)(\w+(ed|wn)|run)\b"  # "was disabled"
)

# Time

PAST = word_set("was were ran")
PRESENT = word_set("pass passes is are")
EARLIER = word_set(
    "earlier previous previously initially originally before baseline formerly prior predates until pre-edit"
)
SEQUEL_PATTERN = r"\b(then|since|afterwards?|later|subsequently|after (that|which))\b"
DISOWNING = word_set("not stale date")
"""Whatever matches `DISOWNING_PATTERN` has one of these, which are quicker to look for."""
DISOWNING_PATTERN = r"(are|is|now) (stale|out of date)|n[o']t (been |yet )*re-?(run|checked|tested|verified)"

# Joints between phrases

LIST_JOINTS = word_set(", and & + / plus")
VALUE_JOINTS = word_set(": | — \u2013 - -- → -> =>")
CONTRAST_JOINTS = word_set("but though")
STORY_JOINTS = word_set("after which so")
PREMISE_JOINTS = word_set("since because") | {"now that"}

# The topic as a whole

ON_TOPIC = (RUNNING | SUCCESS | CONFIRMED | SATISFIES | WHOLE | TICKS | frozenset(CHECK_NOUNS)) | word_set(
    """the a an all both every each of it its they them we i our my is are was were be been has have had do
    does did now still again also too as well with without in on at to for across under via against by that
    this these those result results status outcome output final last latest current existing unit automated
    total cases case one single overall already up out there end time same so far first second back expected
    check step stage job command seconds minutes remaining anywhere here once more npm npx yarn pnpm bun cargo
    go python their change changes fix code after following using any then before earlier prior until"""
)
"""These could stand in a report of any check."""
_IDIOM_CUES = word_set(
    """type type-check type-checks type-checking type-checked typescript check analysis actions lint-clean
    lint-free everything nothing verified tested"""
)
CUES = frozenset({*CHECK_NOUNS, *SUCCESS, *GIT_COMMANDS, *_IDIOM_CUES})
"""A sentence is read only if it has one of these, a command or the name of a test."""

# A goal's condition

WISHING = word_set(
    "make makes sure get gets keep keeps going ensure until till must should shall need needs to"
)
TO_MEND = word_set("fix fixed repair repaired resolve resolved")
IN_NEED_OF_MENDING = word_set("failing failed failure failures broken red error errors")
EXCEPTING = PARTIAL | word_set("unless excluding ignoring")
EXITS_WELL_PATTERN = r"(?i)\b(pass(es|ing)?|succe\w+|green|exit\w*( with)?( code| status)? (0|zero))\b"
