"""The tools that every session has."""

from typing import Any

from clew.tools.base import Tool
from clew.tools.files.edit import EditTool
from clew.tools.files.read import ReadTool
from clew.tools.files.write import WriteTool
from clew.tools.search.glob import GlobTool
from clew.tools.search.grep import GrepTool
from clew.tools.shell.bash import BashTool


def file_and_shell_tools() -> list[Tool[Any]]:
    """Each must be closed when the session ends."""
    return [ReadTool(), WriteTool(), EditTool(), BashTool(), GrepTool(), GlobTool()]
