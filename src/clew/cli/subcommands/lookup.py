"""Finds the session that a subcommand is about."""

import os
from pathlib import Path

from clew.store import catalogue
from clew.store.home import StoreError
from clew.workspace.places import Places, locate


def here() -> Places:
    """No settings are read: a broken file must not stand between the user and their sessions."""
    return locate(Path.cwd(), os.environ)


def chosen_log(places: Places, name: str | None) -> Path:
    """Of any project, by its name, id or the start of that. Without a name, this directory's latest."""
    if name is not None:
        return catalogue.choose(catalogue.logs_in(places.project_folder, everywhere=True), name)
    try:
        return catalogue.latest_log(places.project_folder, places.cwd)
    except StoreError:
        raise StoreError(f"There is no session in {places.cwd}. See `clew sessions --all`.") from None
