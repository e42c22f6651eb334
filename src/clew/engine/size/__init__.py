"""How large things are, and how large they may be."""
