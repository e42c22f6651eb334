"""A notebook as the model reads it: every source whole, outputs bounded, and no base64."""

import re
import zlib
from collections.abc import Iterator
from typing import Any

from clew.engine.quoting import counted
from clew.tools.notebooks.file import Cell, Notebook, joined

_OUTPUT_CHARACTERS = 2_000  # for one cell: a data frame's default display, or both ends of a traceback
_READABLE = ("text/markdown", "text/plain", "text/latex", "text/html")
_EMBEDDED = r"(?<=;base64,)[A-Za-z0-9+/=]{100,}"
STAND_IN = r"(?<=;base64,)\[data [0-9a-f]{8}\]"


def render_notebook(contents: bytes) -> str:
    """Raises ValueError if it is not a notebook. Mask the contents first, as long outputs are cut."""
    from click import unstyle

    notebook = Notebook(contents)
    match notebook.metadata:
        case {"language_info": {"name": str(language)}} | {"kernelspec": {"language": str(language)}}:
            title = f"A {language} notebook"
        case _:
            title = "A notebook"
    parts = [f"[{title} of {counted(len(notebook.cells), 'cell')}. Change it with NotebookEdit.]"]
    for name, cell in zip(notebook.names, notebook.cells, strict=True):
        parts += [f'<cell id="{name}" type="{cell["cell_type"]}">', _without_data(joined(cell["source"]))]
        if outputs := _bounded(_without_data(unstyle("\n".join(_outputs(cell))))):
            parts += ["<output>", outputs, "</output>"]
        parts.append("</cell>")
    # JSON can spell a lone surrogate, which no later step could encode.
    return "\n".join(filter(None, parts)).encode(errors="replace").decode()


def embedded_data(notebook: Notebook) -> dict[str, str]:
    """The base64 in the sources, by what stands for it when they are read."""
    found = (data for cell in notebook.cells for data in re.findall(_EMBEDDED, joined(cell["source"])))
    return {_stand_in(data): data for data in found}


def _stand_in(data: str) -> str:
    return f"[data {zlib.crc32(data.encode()):08x}]"


def _without_data(text: str) -> str:
    return re.sub(_EMBEDDED, lambda found: _stand_in(found[0]), text)


def _outputs(cell: Cell) -> Iterator[str]:
    outputs: Any = cell.get("outputs")
    for output in outputs if isinstance(outputs, list) else ():
        match output:
            case {"output_type": "stream", "text": text}:
                # A progress bar redraws its line hundreds of times. Only the last is ever on screen.
                lines = joined(text).rstrip("\n").split("\n")
                yield "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)
            case {"output_type": "error", "traceback": [_, *_] as frames}:
                yield "\n".join(map(str, frames))
            case {"output_type": "error", "ename": name, "evalue": value}:
                yield f"{name}: {value}"
            case {"data": dict(data)}:
                readable = next((kind for kind in _READABLE if kind in data), None)
                if readable:
                    yield joined(data[readable]).rstrip("\n")
                if others := [kind for kind in data if kind not in _READABLE]:
                    yield f"[{', '.join(others)}: not shown]"


def _bounded(text: str) -> str:
    if len(text) <= _OUTPUT_CHARACTERS:
        return text
    half = _OUTPUT_CHARACTERS // 2
    left_out = counted(len(text) - 2 * half, "character")
    return f"{text[:half]}\n[{left_out} of output not shown. Grep or jq can find them.]\n{text[-half:]}"
