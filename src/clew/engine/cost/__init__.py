"""What was spent, and what the prompt cache saved or lost."""
