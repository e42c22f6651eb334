"""What stands for compacted history: the user's words, the ledger and the summary."""
