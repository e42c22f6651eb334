"""Checkouts that keep work away from the user's own."""
