"""Goals and repeated prompts."""
