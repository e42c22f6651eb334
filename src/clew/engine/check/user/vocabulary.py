"""The English of consent, request and refusal: as a summary reports them, and as the user words them."""

from clew.engine.check.prose.vocabulary import CONDITIONS, MODALS, NEGATIONS, USER, word_set

IDIOMS = {
    "agreed": """no objection, no objections, not object, not mind, not mind if, open to,
        lifted the restriction, lifted the ban, not want to keep""",
    "refused": "not want, no to, said not to, me not to",
    "wants": "would like",
    "both": "both questions",
    "sign-off": "green light, signed off",
    "user": "you, your",
    "unchanged": "as it is, as is, off the table",
    "user approved": "user-approved",
    "user asked": "as requested, as instructed, i was told, i was asked, i was instructed",
}

# Taking a side

_APPROVED = word_set(
    """approved approves agreed agrees okayed ok'd oked authorized authorised consented green-lit greenlit
    sanctioned go-ahead sign-off approval consent blessing permission allowed permitted cleared yes"""
)
RULINGS = _APPROVED | word_set("declined vetoed")
"""These need no subject, since no one but the user is there to give them."""
AGREED = _APPROVED | word_set("confirmed confirmation accepted granted ok okay fine happy")
PERMITTED = word_set("approved approval allowed permitted permission authorized authorised granted accepted")
"""What a summary may say of an answer to a permission prompt."""
CALLS = "command call tool edit write run running"
"""What it may say that the prompt was about."""
REQUESTED = word_set("asked requested instructed told directed request instruction instructions")
SPEECH = REQUESTED | word_set(
    """said says wrote writes replied answered responded stated added insisted noted typed words quote quotes
    message messages reply answer response feedback verbatim clarified explained specified put saying"""
)
REFUSING = word_set(
    """declined declines refused refuses rejected vetoed denied opposed objected against keep keeping kept
    leave leaving left stay stays remain remains preserve preserved retain retained untouched alone hold"""
)
RESTRAINING = (NEGATIONS | REFUSING) | word_set(
    """skip skipped skipping avoid avoided refrain stop wait postpone postponed defer deferred forbade forbids
    forbidden prohibited prohibits prohibition banned barred disallowed off-limits limits down rule rules
    ruled unchanged current pinned local unpushed restriction constraint"""
)
"""With one of these, a stance may be against what it names."""

# Not having taken one

NOT_YET_SAID = ((NEGATIONS | CONDITIONS | MODALS) - {"want", "wants"}) | word_set(
    "ask asking wait waiting requires require needed before get obtain seek seeking only be can"
)
HARMLESS_IN_THE_PAST = word_set("once when be will")
"""Of those. "Once the user agreed, I went on" is no condition."""
UNSETTLED = word_set(
    """whether if unless how why what pending outstanding unanswered undecided awaiting awaited open questions
    yet none nothing lack lacks missing required silent themselves himself herself manually prompt dialog"""
)
NOT_QUOTED = (CONDITIONS - {"whether", "when"}) | NEGATIONS
ADDRESSING = word_set("asked told tell show to")

# Grammar

PRONOUNS = word_set("they he she who")
BEFORE_USER = word_set("by from per following given at as that with has have got is was on when once") | {""}
"""After any other word, "the user" is an object: "warned the user"."""
AUXILIARIES = word_set("has have had been is was are were did does do also then later since now already")
CLAUSE_MARKERS = (AUXILIARIES - {"also"}) | word_set("i we")
OBTAINING = word_set("with i we got received")
SHARING_JOINTS = word_set("and , : |") | {""}
VALUE_JOINTS = word_set(": | (")
FUNCTION_WORDS = word_set(
    """the a an to of for and or but that this its be been i we my our they them their he she on in at by as
    so do did does done go should shall can could would will want like now then also already explicit off up
    all any from about after when which whether if please there proceed decision decisions status note next
    step exact own last latest first second original anything both folder directory file files let out has
    have had with per well too since old idea task you your one other code only"""
)
NO_TOPIC = (AGREED | SPEECH | FUNCTION_WORDS | USER) | word_set(
    """it is are was were me us gave given gives got received obtained wants wanted prefers opted decided
    chose ahead good proposal proposals plan question explicitly not no"""
)
"""These say nothing of what a stance is on."""
CUES = USER | RULINGS | PRONOUNS | word_set("you your told instructed requested light signed user-approved")
"""A sentence is read only if it has one of these, or comes under a label that names the user."""

# The conversation itself

YES_PATTERN = (
    r"(?i)\b(y|yes|yeah|yep|yup|ok|okay|sure|fine|good|great|perfect|agreed?|approved?|lgtm|correct|right|"
    r"proceed|go (ahead|for|on|with)|do (it|that|so|both)|please do|let'?s|you (can|may)|feel free|ship it|"
    r"continue|makes sense|why not|works|confirm(ed)?|ja|oui|si|sim|da)\b|\+1"
)
NO_PATTERN = (
    r"(?i)\W*(no|nope|nah|not|don'?t|do not|never|wait|stop|hold|leave|keep)\b(?! prob| worr| object)"
)
OFFER_PATTERN = r"(?i)\b(?:(?:shall|should|can|may) (?:I|we)|me to)(?: also| now| just| go ahead and)? (\w++)"
"""Captures the verb of the agent's offer."""
PROHIBITION_PATTERN = r"(?i)(?:^|[.!;,\n] ?)(?:please )?(?:do not|don'?t|never) ([^.!?;\n]++)"
"""Captures what is forbidden."""
SUFFIX_PATTERN = r"(ing|ion|ed|al|es|e|s)$"
SAME_STEMS = {
    **dict.fromkeys(("remov", "drop", "dropp", "clean"), "delet"),
    **dict.fromkeys(("bump", "updat"), "upgra"),
}
