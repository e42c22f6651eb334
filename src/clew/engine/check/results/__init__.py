"""Claims that a check passed.

`subjects` finds the checks that a phrase names, `reading` what it says of them, and `claims` joins the
phrases of a sentence. `record` holds each claim against the runs in the ledger.
"""
