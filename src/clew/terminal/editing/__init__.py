"""Writing a message: the draft, its completions and images, and the history of earlier ones."""
