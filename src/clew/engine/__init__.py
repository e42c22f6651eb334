"""What the model is shown, as a pure function of the log. No I/O and no clock.

`events` is the log's format, and `state` folds it into the view. `size` counts and budgets the view,
`rewrites` shrinks it, `handoff` is what a compaction leaves in its place, `check` holds a summary against the
log, and `search` finds what has left.
"""
