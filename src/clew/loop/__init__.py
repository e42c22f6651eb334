"""The step: ask the model, check permission, run the calls.

Start at `turn`. It hands a reply's calls to `calls`, each of which must pass `gate`. `loop` holds the parts
that they use, and those are in the subpackages.
"""
