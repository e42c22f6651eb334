"""Reads Claude Code's transcripts: lines become records, records a tree, and a branch of it Clew's events."""
