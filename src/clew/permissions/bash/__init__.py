"""Whether a command line may run. Loaded at the first one."""
