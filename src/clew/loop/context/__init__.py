"""The loop's part in keeping the view: compacting, rewinding, and showing what it holds."""
