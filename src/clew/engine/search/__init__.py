"""Recall's search: the query, its matches in one text, and their order."""
