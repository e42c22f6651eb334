"""Which model is asked, and what it has cost."""
