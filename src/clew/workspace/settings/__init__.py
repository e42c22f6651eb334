"""Settings files: what each may hold, which are trusted, and how they merge."""
