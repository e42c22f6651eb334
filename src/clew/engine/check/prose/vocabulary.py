"""The English that every kind of claim depends on: negation, tense, mood and headings."""


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


USER = word_set("user human requester")
NEGATIONS = word_set("not no never neither nor none nothing without cannot unable nobody yet ❌ ✗ ✘")
IRREGULAR_PAST = word_set(
    """wrote written rewrote rewritten overwrote made put set split cut built rebuilt redid took gave got went
    came brought taught threw said told chose let agreed"""
)
FORBIDDING_PATTERN = r"(?i)\b(not|never|don'?t|without|avoid|ask|before)\b"
"""Finds a sentence of the user's that may name a thing only to rule it out."""

# Where a phrase stops stating facts

CONDITIONS = word_set("if unless until till once when whenever whether assuming provided")
MODALS = word_set(
    """will would should must may might could shall need needs want wants expect expects hope hopefully
    possible probably likely unlikely presumably maybe perhaps possibly doubt doubtful unsure uncertain
    unclear assume assumed seem seems appear appears todo pending awaiting await planned going ought ⏳"""
)
_WISHES_AND_HEARSAY = word_set(
    """ask asks asked wanted requested requires require required requirement needed goal aim objective target
    criteria criterion ensure trying tried attempted attempting intend intended supposed meant claimed claims
    claim said says expected instructed told can means mean propose proposed suggest suggested recommend
    considered considering worth"""
)
HYPOTHETICAL = CONDITIONS | MODALS | _WISHES_AND_HEARSAY
HYPOTHETICAL_PAIRS = {
    *(("to", verb) for verb in word_set("get make keep confirm check see verify be do run")),
    *((verb, "to") for verb in word_set("have has is are remains remain still left")),
    *((word, "is") for word in word_set("remains left next")),
    *(("next", noun) for noun in word_set("step job task")),
    ("is", "next"),
}
SUBORDINATORS = word_set("to that when where whose as")

# How far that reaches

ENDS_WITH_ITS_CLAUSE = word_set("can could should will would may might asked needed")
OUTLASTS_ITS_CLAUSE = (HYPOTHETICAL | {"to", "that"}) - ENDS_WITH_ITS_CLAUSE
SUBJECT_OPENERS = word_set("the all every i")
FRESH_START_JOINTS = word_set("; but since because however although though — \u2013") | {"now that"}

# Orders

ORDER_JOINTS = word_set(": ; | , - —") | {""}
LEAD_INS = word_set("then also first finally next please now just and")
IMPERATIVES = word_set(
    """rerun re-run make verify confirm get keep add create write remove delete wait use do push see implement
    finish re-check re-verify always try find investigate remember consider resolve getting making"""
)
IMPERATIVES_OR_NOUNS = word_set("build test check run fix update change commit edit")
OBJECT_OPENERS = word_set("the that all a it tests")

# Headings and labels

PROPOSAL_LABELS = word_set(
    "proposed proposal proposals suggested recommended recommendations alternatives benefits achieves"
)
"""All that comes under one of these is yet to be done, however much it is laid out like a report."""
NOT_YET_LABELS = (NEGATIONS - {"no"}) | MODALS | PROPOSAL_LABELS | word_set("definition when before")
"""These outweigh a word of `DONE_LABELS`: "Not done"."""
DONE_LABELS = word_set(
    """done completed finished verified verification results status state evidence changed modified created
    progress implemented accomplished"""
)
PLAN_LABELS = word_set(
    """next todo to-do todos pending remaining plan planned goal goals objective criteria requirements request
    requests intent constraints rules instructions outstanding future later upcoming conventions
    definition unverified untested"""
)
"""These give way to a word of `DONE_LABELS`: "Plan status"."""
