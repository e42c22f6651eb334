"""The English of reports on changed files."""

from clew.engine.check.prose.vocabulary import NEGATIONS, USER, word_set

# Which words are files

EXTENSIONS = word_set(
    """py pyi js jsx mjs cjs ts tsx go rs rb java kt swift c h cc cpp hpp cs php sh bash sql md mdx rst txt
    json yaml yml toml ini cfg conf xml html css scss vue svelte proto tf lock mod gradle ex exs lua zig dart
    scala graphql csv ipynb example"""
)
FILES_WITHOUT_EXTENSION = ("makefile", "dockerfile", ".gitignore")
DOCUMENTS = word_set("readme changelog docs")
"""Each stands for any file of that name, whatever its extension."""
NOT_FILES = word_set("node.js next.js vue.js react.js three.js d3.js express.js response.json res.json")

# Verbs. Any in the past tense is one of change, unless it is in `CHANGES_NOTHING`.

DELETES = word_set("deleted removed")
CREATES_OR_DELETES = DELETES | word_set("created new scaffolded")
TAKES_OUT = DELETES | word_set("dropped stripped pruned")
MOVES = word_set("moved extracted copied ported migrated relocated hoisted split pulled lifted")
CHANGES_NOTHING = word_set(
    """looked searched grepped scanned skimmed checked opened viewed studied traced located identified noticed
    noted observed spotted discovered learned confirmed verified tested analyzed analysed audited investigated
    consulted compared followed modelled modeled based used reused called imported loaded defined described
    listed mentioned referenced reported pointed raised caused triggered failed passed crashed showed started
    executed stored contained related shared affected involved skipped ignored avoided decided discussed asked
    said told reproduced expected existed stayed remained lived detailed named suspected deferred postponed
    outdated went came browsed spared duplicated scattered derived dispatched"""
)
RECEIVES = word_set("got gets received has")
PROGRAM_VERBS = word_set("updates edits changes")
"""Directly before a file, these tell what a program does to it."""
TEST_OUTCOMES = word_set("pass passes passing fail fails failing green works")
AUXILIARIES = word_set("was were is are has have been also now both all got just then file files i we")
PASSIVE_PATTERN = r"(\w+ )?(is now|was|were|has been|have been) "

# Nouns

CHANGE_NOUNS = word_set(
    """changes change edits edit modifications modification updates update additions addition fix fixes
    rewrite tweak tweaks new refactor cleanup conversion rename removal patch bump conversions deletion
    deletions removals renames improvement improvements correction corrections adjustment adjustments diff"""
)

# No change by the agent

LEFT_ALONE = NEGATIONS | word_set(
    """unchanged untouched unmodified read reviewed examined inspected reference relevant explored reverted
    next belongs goes"""
)
_BY_OTHERS = USER | word_set("upstream someone colleague teammate previous already pr ago")
NOT_OWN_CHANGE = LEFT_ALONE | _BY_OTHERS
DEED_ENDS = word_set("to that when with now")
"""What follows one of these tells the purpose or the effect of a change, and not who made it."""

# What stands between a verb and its file

BEFORE_SUBJECT = AUXILIARIES | word_set("the in inside [x] ✅ ✓ ✔")
ARTICLES = word_set("the a an file both")
PLACES = word_set("in into inside within to at under throughout across of")
PREPOSITIONS = PLACES | word_set("from for with on")
MERELY_ABOUT = word_set(
    """like using that than based mirroring matching against per by about link links reference references
    import imports call calls path pointer mention described defined found seen used reported similar instead
    copy"""
)

# Joints between phrases

LABEL_JOINTS = word_set(": | — -")
PLACE_JOINTS = word_set("( , : and")
LIST_JOINTS = word_set(", and")
