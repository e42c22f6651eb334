"""The tools that ask the user or end the turn, and so need the loop."""
