"""What the model can do: a file or a package for each family of tools."""
