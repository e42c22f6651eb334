"""Claims that a file was changed. `claims` finds them, and `record` holds them against the log and git."""
