"""Skills and commands: where they are found, and what the model is shown."""
