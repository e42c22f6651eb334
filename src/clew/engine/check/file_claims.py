"""Finds where a summary says that a file was changed.

Any verb in the past tense is one of change, unless it is one of looking or of leaving alone. It governs the
file after it, the file before it, or the files in a list that it opens.
A file that a change is merely about, as in "added tests for a.py", is not claimed.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import takewhile

from msgspec import Struct

from clew.engine.check.prose import NEGATIONS, USER, Phrase, Sentence, is_past, vocabulary

_EXTENSIONS = vocabulary(
    """py pyi js jsx mjs cjs ts tsx go rs rb java kt swift c h cc cpp hpp cs php sh bash sql md mdx rst txt
    json yaml yml toml ini cfg conf xml html css scss vue svelte proto tf lock mod gradle ex exs lua zig dart
    scala graphql csv ipynb example"""
)
_BY_NAME = ("makefile", "dockerfile", ".gitignore")
BY_STEM = ("readme", "changelog", "docs")
_NOT_FILES = vocabulary("node.js next.js vue.js react.js three.js d3.js express.js response.json res.json")

CREATES = vocabulary("created new scaffolded")
DELETES = vocabulary("deleted removed")
_TAKES_OUT = DELETES | vocabulary("dropped stripped pruned")
_MOVES = vocabulary("moved extracted copied ported migrated relocated hoisted split pulled lifted")
_CHANGES_NOTHING = vocabulary(
    """looked searched grepped scanned skimmed checked opened viewed studied traced located identified noticed
    noted observed spotted discovered learned confirmed verified tested analyzed analysed audited investigated
    consulted compared followed modelled modeled based used reused called imported loaded defined described
    listed mentioned referenced reported pointed raised caused triggered failed passed crashed showed started
    executed stored contained related shared affected involved skipped ignored avoided decided discussed asked
    said told reproduced expected existed stayed remained lived detailed named suspected deferred postponed
    outdated went came browsed spared duplicated scattered derived dispatched"""
)
_HAVING = vocabulary("got gets received has")
_NOUNS = vocabulary(
    """changes change edits edit modifications modification updates update additions addition fix fixes
    rewrite tweak tweaks new refactor cleanup conversion rename removal patch bump conversions deletion
    deletions removals renames improvement improvements correction corrections adjustment adjustments diff"""
)
_LEFT_ALONE = NEGATIONS | vocabulary(
    "unchanged untouched unmodified read reviewed examined inspected reference relevant explored reverted "
    "next belongs goes"
)
_BY_OTHERS = USER | vocabulary("upstream someone colleague teammate previous already pr ago")
_AUXILIARIES = vocabulary("was were is are has have been also now both all got just then file files i we")
_OPENERS = _AUXILIARIES | vocabulary("the in inside [x] ✅ ✓ ✔")
_ARTICLES = vocabulary("the a an file both")
_PLACES = vocabulary("in into inside within to at under throughout across of")
_ABOUT = vocabulary(
    """like using that than based mirroring matching against per by about link links reference references
    import imports call calls path pointer mention described defined found seen used reported similar instead
    copy"""
)
_OUTCOMES = vocabulary("pass passes passing fail fails failing green works")
_NEAR = 12  # words from a verb to its file
_SOMEHOW = "changed"


class FileClaim(Struct, frozen=True):
    path: str
    verb: str
    """What was done to the file as a whole."""
    end: int


@lru_cache(maxsize=4096)
def path_in(word: str) -> str | None:
    if word.isalpha():
        return word if word in BY_STEM or word in _BY_NAME else None
    path = word.strip("`").partition(":")[0]
    stem, _, extension = path.lower().rpartition(".")
    is_file = (stem and extension in _EXTENSIONS) or path.lower().endswith(_BY_NAME)
    return path if is_file and path.lower() not in _NOT_FILES and re.fullmatch(r"[\w~@/.-]+", path) else None


def file_claims(sentence: Sentence) -> Iterator[FileClaim]:
    first = sentence.phrases[0]
    if sentence.above and (owner := path_in(sentence.above[0].words[0])):
        # What is said under a file's name is said of that file.
        if _is_change(first.words[0]) and _is_own_deed(first) and not sentence.previous:
            yield FileClaim(owner, _SOMEHOW, first.end)
    else:
        yield from _named(sentence)


def _is_change(word: str) -> bool:
    return is_past(word) and word not in _CHANGES_NOTHING and word.isalpha() and not word.startswith("un")


def _named(sentence: Sentence) -> Iterator[FileClaim]:
    listed = sentence.label and _opens_list(sentence.label.words) and _LEFT_ALONE.isdisjoint(sentence.words)
    carried = _SOMEHOW if listed and not sentence.previous else None  # the verb that governs the next file
    for position, phrase in enumerate(sentence.phrases):
        words, following = phrase.told or phrase.words, sentence.phrases[position + 1 :]
        at, path = next(((at, path) for at, word in enumerate(words) if (path := path_in(word))), (0, ""))
        joint = following[0].joint if following else "."
        if not _is_own_deed(phrase):
            carried = None
        elif not path:
            is_label = joint in (":", "|", "—", "-") and _opens_list(words)
            # "Added retries (a.py)" and "added retries and limits in a.py" go on to say where.
            is_change = _is_change(words[0]) or words[:2] == ("a", "new")
            is_placed = is_change and joint in ("(", ",", ":", "and") and _ABOUT.isdisjoint(words)
            if is_label or is_placed:
                carried = _SOMEHOW
            elif phrase.joint != "(":
                carried = None
        else:
            verb = _verb_before(words[max(0, at - _NEAR) : at])
            if not verb and _OPENERS.issuperset(words[:at]):
                verb = _verb_after(words[at + 1 :], following) or (None if words[at + 1 :] else carried)
            if not verb and 0 < at <= 5:
                # "… and limits in a.py", and "the default in a.py was changed"
                is_continued = phrase.joint == "and" and words[at - 1] in ("in", "to") and not words[at + 1 :]
                is_edited = words[at - 1] not in ("for", "from", "of") and _was_edited(words[at + 1 :])
                if is_continued:
                    verb = carried
                elif is_edited:
                    verb = _SOMEHOW
            if verb:
                yield FileClaim(path, verb, phrase.end)
            carried = verb
            if not _MOVES.isdisjoint(words[:at]) and words[-2] in ("to", "into") and path_in(words[-1]):
                yield FileClaim(path_in(words[-1]) or path, _SOMEHOW, phrase.end)
            # What follows a file that opens a line describes that file, whatever others it names.
            if at == position == 0 and joint not in (",", "and"):
                return


def _is_own_deed(phrase: Phrase) -> bool:
    """What follows "to" is a purpose: "changed to read the user's zone" is still a change."""
    deed = [*takewhile(lambda word: word not in ("to", "that", "when", "with"), phrase.told)]
    deed = deed[: deed.index("now") + 1] if "now" in deed else deed
    return bool(phrase.told) and _LEFT_ALONE.isdisjoint(deed) and _BY_OTHERS.isdisjoint(deed)


def _was_edited(rest: Sequence[str]) -> bool:
    """Of "the default in a.py was changed" and "a changelog entry was added"."""
    is_passive = re.match(r"(\w+ )?(is now|was|were|has been|have been) ", " ".join(rest))
    return bool(is_passive) and ("now" in rest or any(map(_is_change, rest[:5])))


def _opens_list(label: Sequence[str]) -> bool:
    says_so = any(map(_is_change, label)) or not _NOUNS.isdisjoint(label)
    is_plain = _LEFT_ALONE.isdisjoint(label) and _BY_OTHERS.isdisjoint(label) and not any(map(path_in, label))
    return says_so and is_plain and len(label) <= 5


def _verb_before(before: Sequence[str]) -> str | None:
    if list(before) == ["m"]:  # as in `git status`
        return _SOMEHOW
    # In "removed the deprecated helper", the second is an adjective.
    verbs = (at for at, word in enumerate(before) if _is_change(word) and "the" not in before[:at][-1:])
    at = max((*verbs, *(at for at, word in enumerate(before) if word in _NOUNS)), default=None)
    if at is None:
        return None
    verb, between = before[at], [word for word in before[at + 1 :] if word not in _ARTICLES]
    # "Is set in a.py" says where a thing is, and "fix the bug in a.py" is an order.
    is_description = at and before[at - 1] in ("is", "are")
    is_order = (at == 0 or before[at - 1] == "to") and verb in _NOUNS - {"new"} and not verb.endswith("s")
    if is_description or is_order or not _ABOUT.isdisjoint(between[between[:1] == ["that"] :]):
        return None
    if not between:
        return None if verb in ("updates", "edits", "changes") else verb  # what a program does to a file
    if between[-1] == "from":
        is_changed = verb in _TAKES_OUT and "to" not in between
    elif between[-1] in _PLACES:
        is_changed = between[-1] in ("in", "of") or "to" not in between[:-1]
    else:
        is_changed = len(between) <= 3 and {*_PLACES, "from", "for", "with", "on"}.isdisjoint(between)
    return _SOMEHOW if is_changed else None


def _verb_after(rest: Sequence[str], following: Sequence[Phrase]) -> str | None:
    """Of "a.py was updated", "a.py: added retries", "a.py and b.py (new)" and "a.py now retries"."""
    for phrase in following:
        if rest:
            break
        if not _is_own_deed(phrase) or (phrase.joint == "and" and not path_in(phrase.words[0])):
            return None
        rest = phrase.words[1:] if path_in(phrase.words[0]) else phrase.words
    telling = [one for one in rest if not (one in _AUXILIARIES or one.endswith("ly") or one[0].isdigit())]
    if not telling or telling[1:2] == ["by"]:
        return None
    if _is_change(telling[0]) or telling[0] == "new":
        return _SOMEHOW if telling[1:] else telling[0]
    done = [*takewhile(lambda word: word != "to", telling)] or telling
    is_passive = _is_change(done[-1]) and len(done) <= 4
    # "Two new tests" and "type change" are changes; "tracks changes" is what the file does.
    is_purpose = telling[0].endswith("s") and telling[0] not in _HAVING | _NOUNS and "new" not in rest[:4]
    has_change = rest[1:] and not is_purpose and not _NOUNS.isdisjoint(rest[:4])
    # "Now passes" is a test's outcome, and "now passes the zone" a change.
    is_outcome = not _OUTCOMES.isdisjoint(telling) and "the" not in telling[1:2]
    is_different = "now" in rest[:6] and rest[-2:] != ("for", "now") and not is_outcome
    is_state = "is" in rest or "are" in rest
    return _SOMEHOW if is_different or ((is_passive or has_change) and not is_state) else None
