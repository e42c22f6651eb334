"""Bash: running a command, and capturing what it prints."""
