"""Holds a model's summary against the log, and puts a mark after each claim that the log contradicts.

No model takes part, so the text is read with word lists and small rules. A false mark costs more than a
missed claim: wherever the text or the log can be read in two ways, it is read in the summary's favour.

Suppose that only `pytest tests/test_dates.py` ran, and the summary says:

    The full suite passed, and I will update README.md.

1. `prose` splits the text into sentences and phrases, and finds how much of each phrase is asserted as fact.
   "The full suite passed" is. "I will update README.md" is a plan, so no later step sees it.
2. A `claims` module finds what the asserted words claim. Here, that the tests passed, and all of them.
3. A `record` module asks the `evidence` about each claim. `commands` tells it that the one run was narrowed
   to a file, so nothing covers the claim, and it returns a note.
4. `marks`, the entry point, puts the note where the claim ends:

    The full suite passed [Clew: only `pytest tests/test_dates.py` ran (e8); the full suite did not], and …

Steps 2 and 3 have a package for each kind of claim. Each keeps its word lists in its own `vocabulary`.

    results    that a check passed. A *check* is a run of tests, a linter, a type checker or a build
    files      that a file was changed
    user       that the user agreed to something, wanted it or said it

`conditions` uses the same parts to judge a goal, and `report` for the end of a headless run. `screening`
tells whether an answer is worth importing the rest for.
"""
