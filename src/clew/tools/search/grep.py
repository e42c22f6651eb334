"""Grep: first find which files match, then print lines from only as many of them as the page needs.

So the order is the same on every call, and nothing from a file that the model may not read is ever printed.
"""

import heapq
import os
import re
import subprocess
from collections.abc import Generator
from contextlib import closing
from itertools import islice
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from clew.engine.quoting import counted
from clew.permissions.access import ReadsPath
from clew.session.output import Output
from clew.system.processes import Processes
from clew.system.threads import Stop, in_thread
from clew.tools.base import CallContext, Tool, ToolError
from clew.tools.files.paths import require_existing, require_file
from clew.tools.search.glob import path_pattern
from clew.tools.search.searchers import Query, searcher
from clew.tools.search.shortlist import MOST_COUNTED, shortlist

_TIME_LIMIT = 60  # seconds
_MOST_RESULTS = 10_000  # what a head_limit of 0 stands for: a few megabytes at worst
_LINE_BYTES = 600  # minified files have lines of megabytes
_FILES_PER_RUN = 100  # keeps a command line within every system's limit
_COUNT = rb"(?:\./)?([^\0]*)\0(\d+)\r?\n"  # a file's name may itself hold a line break
# rg writes once for each file, and waking for each of many thousands would take a processor away from it.
# So after the first reads, a small one is followed by a pause in which output gathers.
_EAGER_READS = 100
_SMALL_READ = 16_384  # bytes
_PAUSE = 0.002  # seconds

_Matches = tuple[bytes, int]
"""A file's relative path, and how many of its lines match."""


class GrepInput(Struct, frozen=True):
    pattern: Annotated[str, Meta(description="A regular expression")]
    path: Annotated[str, Meta(description="File or folder; by default the working directory")] = "."
    glob: Annotated[str, Meta(description="Only these files, such as *.{ts,tsx} or !tests/**")] = ""
    type: Annotated[str, Meta(description="Only this kind of file, such as py or rust")] = ""
    output_mode: Literal["files_with_matches", "content", "count"] = "files_with_matches"
    ignore_case: Annotated[bool, Meta(description="Ignore case")] = field(default=False, name="-i")
    numbers: Annotated[bool, Meta(description="Line numbers; on by default")] = field(default=True, name="-n")
    only_match: Annotated[bool, Meta(description="Only the matched text")] = field(default=False, name="-o")
    after: Annotated[int, Meta(ge=0, description="Lines after")] | None = field(default=None, name="-A")
    before: Annotated[int, Meta(ge=0, description="Lines before")] | None = field(default=None, name="-B")
    around: Annotated[int, Meta(ge=0, description="Lines around")] = field(default=0, name="-C")
    context: Annotated[int, Meta(ge=0, description="Same as -C")] = 0
    head_limit: Annotated[int, Meta(ge=0, description="Most results; by default 250")] = 250
    offset: Annotated[int, Meta(ge=0, description="Results to skip")] = 0
    multiline: Annotated[bool, Meta(description="Let a match span lines")] = False


class GrepTool(Tool[GrepInput]):
    name = "Grep"
    description = (
        "Search inside files, with ripgrep's syntax: escape literal brackets, as in `main\\(`. Covers hidden "
        "files; skips binary ones and what .gitignore names. Lists the matching files, unless output_mode "
        "is content (the lines, to which -n, -o, -A, -B and -C apply) or count."
    )
    brief = "List the files that contain a regular expression."
    input_type = GrepInput

    def __init__(self) -> None:
        self._processes = Processes()

    def access(self, call: GrepInput, context: CallContext) -> ReadsPath:
        return ReadsPath(context.locate(call.path))

    async def run(self, call: GrepInput, context: CallContext) -> Output:
        return await in_thread(lambda stop: _Search(call, context, self._processes, stop).result())

    async def close(self) -> None:
        self._processes.close()


class _Search:
    def __init__(self, call: GrepInput, context: CallContext, processes: Processes, stop: Stop) -> None:
        self._call, self._context, self._processes, self._stop = call, context, processes, stop
        path = context.locate(call.path)
        require_existing(path, context)
        self._folder, self._only_file = path, ""
        if not path.is_dir():
            require_file(path, context)
            path = path.resolve() if path.is_symlink() else path  # git does not follow links
            self._folder, self._only_file = path.parent, path.name
        self._prefix = f"{context.show(self._folder).rstrip('/')}/".removeprefix("./")
        self._globs = [
            glob.strip().removeprefix("./") for glob in re.split(r",(?![^{]*})", call.glob) if glob.strip()
        ]
        query = Query(call.pattern, call.ignore_case, call.multiline, call.type, _extensions(self._globs))
        self._searcher = searcher(query, self._folder, context.env)
        self._files = self._lines = 0

    def result(self) -> Output:
        call = self._call
        end = call.offset + min(call.head_limit or _MOST_RESULTS, _MOST_RESULTS)
        # A file gives one result at least. One result more shows whether there is another page.
        files, outcome = self._first_files(end + 1)
        with closing(self._results(files)) as results:
            page = list(islice(results, call.offset, end + 1))

        if not files:
            page, outcome = ["No matches."], "no matches"
        elif not page:
            page = [f"[Nothing at offset {call.offset}: there are {outcome}.]"]
        elif call.offset + len(page) > end:
            page[-1] = f"[In all, {outcome}. Narrow the search, or go on with offset={end}.]"
        elif call.output_mode == "count":
            page.append(f"[In all, {outcome}.]")
        return Output(os.fsencode("\n".join(page)).decode(errors="replace"), outcome)

    def _first_files(self, wanted: int) -> tuple[list[_Matches], str]:
        """By path, with a phrase for how much matches in all."""
        with closing(self._counts()) as counts:
            if not self._context.withholds:
                return heapq.nsmallest(wanted, counts), _totals(self._lines, self._files)
            size = max(wanted, MOST_COUNTED + 1)
            files = shortlist(
                counts, size, lambda file: self._context.may_read(self._folder / os.fsdecode(file[0]))
            )
        if len(files) == size:
            return files[:wanted], f"matches in over {counted(size - 1, 'file')}"
        return files[:wanted], _totals(sum(lines for _, lines in files), len(files))

    def _counts(self) -> Generator[_Matches]:
        """Of every file that matches, whether it may be read or not."""
        scope = self._searcher.files([self._only_file]) if self._only_file else self._searcher.whole_folder
        wanted = path_pattern(self._globs, at_any_depth=True) if self._globs else None
        # Models start a glob from the searched folder, or else from the working directory.
        from_cwd = any(glob.removeprefix("!").startswith(self._prefix) for glob in self._globs)
        prefix = self._prefix if from_cwd else ""
        unfinished = b""
        for chunk in self._run(["--count", "--null", *scope]):
            *fields, unfinished = re.split(_COUNT, unfinished + chunk)
            found = list(zip(fields[1::3], map(int, fields[2::3]), strict=True))
            if wanted:
                found = [file for file in found if wanted.match(prefix + os.fsdecode(file[0]))]
            self._files += len(found)
            self._lines += sum(lines for _, lines in found)
            yield from found

    def _results(self, files: list[_Matches]) -> Generator[str]:
        call, names = self._call, [os.fsdecode(name) for name, _ in files]
        if call.output_mode == "files_with_matches":
            yield from (self._prefix + name for name in names)
        elif call.output_mode == "count":
            yield from (f"{self._prefix}{os.fsdecode(name)}:{lines}" for name, lines in files)
        else:
            yield from self._content(names)

    def _content(self, names: list[str]) -> Generator[str]:
        call = self._call
        around = call.around or call.context
        before, after = (around if lines is None else lines for lines in (call.before, call.after))
        options = ["--line-number" if call.numbers else "--no-line-number", "--threads=1"]
        options += ["-o"] if call.only_match else [f"-B{before}", f"-A{after}"]
        for start in range(0, len(names), _FILES_PER_RUN):
            if start and (before or after):
                yield "--"
            for line in self._cut_lines(
                [*options, *self._searcher.files(names[start : start + _FILES_PER_RUN])]
            ):
                yield line if line == "--" else self._prefix + line.removeprefix("./")

    def _cut_lines(self, arguments: list[str]) -> Generator[str]:
        unfinished, masker = b"", self._context.masker
        for chunk in self._run(arguments):
            *lines, unfinished = (unfinished[: _LINE_BYTES + masker.reach + 1] + chunk).split(b"\n")
            for line in lines:
                shown = masker.part(line, 0, _LINE_BYTES) + "…".encode() if len(line) > _LINE_BYTES else line
                yield os.fsdecode(shown.removesuffix(b"\r"))

    def _run(self, arguments: list[str]) -> Generator[bytes]:
        command, env = [*self._searcher.command, *arguments], self._searcher.env
        with self._processes.start(command, self._folder, env, stderr=subprocess.PIPE) as child:
            for reads, chunk in enumerate(child.output(_TIME_LIMIT, self._stop)):
                if reads > _EAGER_READS and len(chunk) < _SMALL_READ:
                    self._stop.wait(_PAUSE)
                yield chunk
        if child.exit_code is None:
            raise ToolError(f"The search took over {_TIME_LIMIT} s. Narrow it with `path` or `type`.")
        # rg also exits 2 for a file that it could not open, but is told to keep quiet about that.
        if child.exit_code > 2 or (child.exit_code == 2 and child.errors):
            cause = child.errors.decode(errors="replace").strip() or f"exit code {child.exit_code}"
            raise ToolError(f"The search failed: {cause}")


def _totals(lines: int, files: int) -> str:
    return f"{counted(lines, 'matching line')} in {counted(files, 'file')}"


def _extensions(globs: list[str]) -> list[str]:
    """Where the globs are all like `*.py` or `*.{ts,tsx}`, no other file need be opened."""
    if not all(re.fullmatch(r"\*\.(\w+|\{\w+(,\w+)+\})", glob.removeprefix("**/")) for glob in globs):
        return []
    return re.findall(r"\w+", " ".join(globs))
