"""The `clew` command: arguments, headless runs and subcommands."""
