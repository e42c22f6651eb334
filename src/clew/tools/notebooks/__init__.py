"""Jupyter notebooks: how Read shows one, and NotebookEdit."""
