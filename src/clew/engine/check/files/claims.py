"""Finds where a summary says that a file was changed.

Any verb in the past tense is one of change, unless it is one of looking or of leaving alone. It governs the
file after it, the file before it, or the files in a list that it opens.
A file that a change is merely about, as in "added tests for a.py", is not claimed.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from msgspec import Struct

from clew.engine.check.files import vocabulary as vocab
from clew.engine.check.prose.sentences import Phrase, Sentence
from clew.engine.check.prose.words import Word, Words, has_any, is_adverb, is_past, up_to, words_where

_CHANGED = "changed"  # stands for any verb that is not about the file as a whole

# Distances and lengths, in words.
_VERB_REACH = 12  # from a file back to its verb
_LONGEST_LABEL = 5  # "Files changed in this session"
_LONGEST_MODIFIER = 3  # between a verb and its file: "rewrote the old date parser a.py"
_LONGEST_PART = 5  # before a file, to name a part of it: "the default time zone in a.py"
_PASSIVE_REACH = 5  # from a file on to a participle: "a.py entry has now been added"
_LONGEST_NOTE = 4  # after a file, up to its word of change: "a.py: default time zone changed"
_NOW_REACH = 6  # from a file on to "now"


class FileClaim(Struct, frozen=True):
    path: str
    verb: str
    """What was done to the file as a whole, such as "created", or else just "changed"."""
    end: int


@lru_cache(maxsize=4096)
def path_in(word: str) -> str | None:
    """The file that a word names, without backticks or a line number."""
    if word.isalpha():
        return word if word in vocab.DOCUMENTS or word in vocab.FILES_WITHOUT_EXTENSION else None
    path = word.strip("`").partition(":")[0]
    name = path.lower()
    stem, _, extension = name.rpartition(".")
    is_file = (stem and extension in vocab.EXTENSIONS) or name.endswith(vocab.FILES_WITHOUT_EXTENSION)
    return path if is_file and name not in vocab.NOT_FILES and re.fullmatch(r"[\w~@/.-]+", path) else None


def file_above(sentence: Sentence) -> str | None:
    """The file whose name opens the line that this one comes under."""
    return path_in(sentence.above[0].words[0]) if sentence.above else None


def claims_in(sentence: Sentence) -> Iterator[FileClaim]:
    first = sentence.phrases[0]
    if path := file_above(sentence):
        # What is said under a file's name is said of that file, whatever others it names.
        if not sentence.lead_up and _is_change(first.words[0]) and _is_own_deed(first):
            yield FileClaim(path, _CHANGED, first.end)
    else:
        yield from _claims_on_named_files(sentence)


def _claims_on_named_files(sentence: Sentence) -> Iterator[FileClaim]:
    carried = _CHANGED if _is_listed_as_changed(sentence) else None  # the verb that governs the next file
    for position, phrase in enumerate(sentence.phrases):
        later = sentence.phrases[position + 1 :]
        next_joint = later[0].joint if later else ""
        if not _is_own_deed(phrase):
            carried = None
        elif files := words_where(phrase.asserted, path_in):
            file = files[0]
            carried = _verb_of(file, phrase, later, carried)
            if carried and (path := path_in(file.text)):
                yield FileClaim(path, carried, phrase.end)
            if destination := _destination_of(file):
                yield FileClaim(destination, _CHANGED, phrase.end)
            # What follows a file that opens a sentence describes that file, whatever others it names.
            if position == 0 and not file.before and next_joint not in vocab.LIST_JOINTS:
                return
        elif _introduces_files(phrase.asserted, next_joint):
            carried = _CHANGED
        elif phrase.joint != "(":  # an aside does not end a list
            carried = None


def _is_change(word: str) -> bool:
    """True of "reworked", but not of "searched", "unused" or "rule-based"."""
    is_verb = is_past(word) and word.isalpha() and not word.startswith("un")
    return is_verb and word not in vocab.CHANGES_NOTHING


def _is_own_deed(phrase: Phrase) -> bool:
    """False of "the user changed it" and "left unchanged", but true of "changed to read the user's zone"."""
    deed = up_to(phrase.asserted, vocab.DEED_ENDS)
    return bool(phrase.asserted) and not has_any(deed, vocab.NOT_OWN_CHANGE)


# A verb for several files


def _is_listed_as_changed(sentence: Sentence) -> bool:
    is_item = not sentence.lead_up and _is_label_of_changes(sentence.label_words)
    return is_item and not has_any(sentence.words, vocab.LEFT_ALONE)


def _is_label_of_changes(label: Words) -> bool:
    """As "Files modified" and "Changes" are."""
    if len(label) > _LONGEST_LABEL or has_any(label, vocab.NOT_OWN_CHANGE) or any(map(path_in, label)):
        return False
    return any(map(_is_change, label)) or has_any(label, vocab.CHANGE_NOUNS)


def _introduces_files(words: Words, next_joint: str) -> bool:
    """As in "Modified: a.py", "added retries (a.py)" and "added retries and limits in a.py"."""
    if next_joint in vocab.LABEL_JOINTS and _is_label_of_changes(words):
        return True
    tells_of_change = _is_change(words[0]) or words[:2] == ("a", "new")
    return tells_of_change and next_joint in vocab.PLACE_JOINTS and not has_any(words, vocab.MERELY_ABOUT)


# The verb of one file


def _verb_of(file: Word, phrase: Phrase, later: Sequence[Phrase], carried: str | None) -> str | None:
    if verb := _verb_before(file.preceding(_VERB_REACH)):
        return verb
    if vocab.BEFORE_SUBJECT.issuperset(file.before):
        if verb := _verb_in(file.after or _deferred_predicate(later)):
            return verb
        if carried and not file.after:  # "updated a.py, b.py"
            return carried
    if not 0 < len(file.before) <= _LONGEST_PART:
        return None
    if phrase.joint == "and" and file.previous in ("in", "to") and not file.after:  # "… and limits in a.py"
        return carried
    return _CHANGED if _had_a_part_changed(file) else None


def _had_a_part_changed(file: Word) -> bool:
    """As in "the default in a.py was changed" and "a changelog entry was added"."""
    if file.previous in ("for", "from", "of") or not re.match(vocab.PASSIVE_PATTERN, " ".join(file.after)):
        return False
    return "now" in file.after or any(map(_is_change, file.following(_PASSIVE_REACH)))


def _destination_of(file: Word) -> str | None:
    """The b.py of "moved the parser from a.py to b.py"."""
    last = Word(file.phrase, len(file.phrase) - 1)
    is_move = has_any(file.before, vocab.MOVES) and last.previous in ("to", "into")
    return path_in(last.text) if is_move else None


# A verb before its file


def _verb_before(lead_up: Words) -> str | None:
    """Of "updated a.py", "added retries to a.py" and "fixes in a.py"."""
    if lead_up == ("m",):  # as in `git status`
        return _CHANGED
    candidates = words_where(lead_up, lambda word: _is_change(word) or word in vocab.CHANGE_NOUNS)
    verb = next((word for word in reversed(candidates) if not _is_adjective(word)), None)
    # "Is set in a.py" says where a thing is.
    if verb is None or verb.previous in ("is", "are") or _is_order(verb):
        return None
    if between := [word for word in verb.after if word not in vocab.ARTICLES]:
        return _CHANGED if _reaches_file(verb.text, between) else None
    return None if verb.text in vocab.PROGRAM_VERBS else verb.text


def _is_adjective(word: Word) -> bool:
    """The "deprecated" of "removed the deprecated helper"."""
    return word.previous == "the" and word.text not in vocab.CHANGE_NOUNS


def _is_order(word: Word) -> bool:
    """The "fix" of "fix the bug in a.py"."""
    may_be_verb = word.text in vocab.CHANGE_NOUNS and word.text != "new" and not word.text.endswith("s")
    return may_be_verb and word.previous in ("", "to")


def _reaches_file(verb: str, between: list[str]) -> bool:
    """Whether the words between a verb and a file leave that file as what was changed."""
    *middle, last = between
    # "Added a link to a.py" is merely about it. The "that" of "fixed that bug in a.py" opens no clause.
    if has_any(between[1:] if between[0] == "that" else between, vocab.MERELY_ABOUT):
        return False
    if last == "from":  # "removed it from a.py", but not "copied it from a.py"
        return verb in vocab.TAKES_OUT and "to" not in middle
    if last in vocab.PLACES:  # "added retries to a.py", but not "changed it to write to a.py"
        return last in ("in", "of") or "to" not in middle
    return len(between) <= _LONGEST_MODIFIER and not has_any(between, vocab.PREPOSITIONS)


# A verb after its file


def _deferred_predicate(later: Sequence[Phrase]) -> Words:
    """What later phrases say of a file that ends its own: "a.py: added retries", "a.py and b.py (new)"."""
    for phrase in later:
        opens_with_file = bool(path_in(phrase.words[0]))
        if not _is_own_deed(phrase) or (phrase.joint == "and" and not opens_with_file):
            break
        if predicate := phrase.words[1:] if opens_with_file else phrase.words:
            return predicate
    return ()


def _verb_in(predicate: Words) -> str | None:
    """Of what is said of a file: "was updated", "added retries", "two new tests", "now retries"."""
    gist = tuple(word for word in predicate if not _is_padding(word))
    if not gist:
        return None
    head = Word(gist, 0)
    if head.next == "by":  # "generated by the build"
        return None
    if _is_change(head.text) or head.text == "new":
        return _CHANGED if head.after else head.text
    if _says_what_it_does_now(predicate, head):
        return _CHANGED
    is_description = "is" in predicate or "are" in predicate
    is_note = _ends_in_change(gist) or _names_a_change(predicate, head)
    return _CHANGED if is_note and not is_description else None


def _is_padding(word: str) -> bool:
    return word in vocab.AUXILIARIES or is_adverb(word) or word[0].isdigit()


def _says_what_it_does_now(predicate: Words, head: Word) -> bool:
    """True of "now passes the zone", but "now passes" is a test's outcome, and "for now" no change."""
    is_outcome = has_any(head.phrase, vocab.TEST_OUTCOMES) and head.next != "the"
    return "now" in predicate[:_NOW_REACH] and predicate[-2:] != ("for", "now") and not is_outcome


def _ends_in_change(gist: Words) -> bool:
    """As in "retries added" and "default changed to UTC"."""
    deed = up_to(gist, frozenset({"to"})) or gist
    return len(deed) <= _LONGEST_NOTE and _is_change(deed[-1])


def _names_a_change(predicate: Words, head: Word) -> bool:
    """True of "two new tests" and "type change", but "tracks changes" is what the file does."""
    opening = predicate[:_LONGEST_NOTE]
    is_verb = head.text.endswith("s") and head.text not in vocab.RECEIVES | vocab.CHANGE_NOUNS
    return len(predicate) > 1 and ("new" in opening or (has_any(opening, vocab.CHANGE_NOUNS) and not is_verb))
