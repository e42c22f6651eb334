"""Subagents: the same loop over another log. Only `definitions` and `tools` load at start."""
