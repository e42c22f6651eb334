"""Reads Markdown as `sentences`, made of phrases of `words`. `mood` tells facts from plans and wishes."""
