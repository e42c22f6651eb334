"""Read, Edit and Write, and what they share."""
