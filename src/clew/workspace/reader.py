"""The one way in which the user's Markdown files are read, so that the trust gate holds for them all.

A file that exists and is not loaded is always named in a finding.
"""

import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from clew.workspace.findings import Findings
from clew.workspace.markdown import Frontmatter, bare_path, looks_like_file, split_frontmatter
from clew.workspace.places import real, typed_path
from clew.workspace.settings.trust import Consent

_LARGEST = 4 * 1024 * 1024  # Claude Code's documented limit
_TOO_LARGE = "[This file is over 4 MiB, so none of it is loaded. Use Grep or Read on it.]"
_NOT_UTF_8 = "[This file is not UTF-8, so none of it is loaded. Try Read on it.]"
_SETTLED = 2  # seconds: within the coarsest file system's tick, a second write could leave the same stamp


class Document(Struct, frozen=True):
    path: Path
    """As it was found, which may be through a link."""
    target: str
    """With links resolved."""
    text: str
    frontmatter: Frontmatter
    body: str
    """The text after the frontmatter."""

    @property
    def is_loaded(self) -> bool:
        """Otherwise its text only tells the model why not."""
        return self.text not in (_TOO_LARGE, _NOT_UTF_8)

    def at_key(self, key: str) -> str:
        """The place, for a warning."""
        return f"{self.path}:{self.frontmatter.line(key)}"

    def at_text(self, text: str) -> str:
        line = self.text.count("\n", 0, max(self.text.find(text), 0)) + 1
        return f"{self.path}:{line}"


class Found(Struct, frozen=True):
    """In plain strings: for hundreds of files, building and resolving paths would be most of the start."""

    path: str
    name: str
    real_folder: str
    """The folder that holds it, with links resolved."""


class Reader:
    """A `boundary` is the folder that a file must lie in until the repository is trusted, or None."""

    def __init__(self, findings: Findings, may_read: Callable[[Path], bool], consent: Consent) -> None:
        self.findings, self.may_read, self.trusted = findings, may_read, consent.trusted
        self._consent = consent
        # Each file tool call looks at every rule, so an unchanged file costs one stat.
        self._unchanged: dict[tuple[str, Path | None], tuple[object, Document]] = {}

    def read(self, file: Path | Found, boundary: Path | None) -> Document | None:
        path = file.path if isinstance(file, Found) else str(file)
        try:
            status = os.lstat(path)
            if isinstance(file, Found) and not stat.S_ISLNK(status.st_mode):
                target = f"{file.real_folder}/{file.name}"
            else:
                status, target = os.stat(path), os.path.realpath(path)  # noqa: PTH116
            stamp = (target, status.st_ino, status.st_size, status.st_ctime_ns)
            if (known := self._unchanged.get((path, boundary))) and known[0] == stamp:
                return known[1]
            document = self._read(path, target, status) if self._admits(path, target, boundary) else None
        except OSError as error:
            self._report(path, error)
            return None
        if document and time.time() - status.st_ctime > _SETTLED:
            self._unchanged[path, boundary] = stamp, document
        return document

    def entries(self, folder: Path | str, boundary: Path | None) -> list[Found]:
        """What a folder holds, in order, without hidden files."""
        try:
            names = sorted(name for name in os.listdir(folder) if not name.startswith("."))  # noqa: PTH208
        except OSError as error:
            self._report(folder, error)
            return []
        if not names or not self._admits(folder, target := os.path.realpath(folder), boundary):
            return []
        return [Found(f"{folder}/{name}", name, target) for name in names]

    def inside(self, folder: Found, name: str, boundary: Path | None) -> Found | None:
        """A file in a folder that passes the gate, whether or not there is such a file."""
        is_link = os.path.islink(folder.path)  # noqa: PTH114
        target = os.path.realpath(folder.path) if is_link else f"{folder.real_folder}/{folder.name}"
        admitted = self._admits(folder.path, target, boundary)
        return Found(f"{folder.path}/{name}", name, target) if admitted else None

    def markdown_under(self, folder: Path, boundary: Path | None) -> Iterator[Found]:
        """At any depth, through links, entering no folder twice."""
        pending = self.entries(folder, boundary)[::-1]
        entered = {each.real_folder for each in pending[:1]}
        while pending:
            found = pending.pop()
            if found.name.lower().endswith(".md"):
                yield found
            elif not os.path.isfile(found.path) and (target := os.path.realpath(found.path)) not in entered:  # noqa: PTH113
                entered.add(target)
                pending += self.entries(found.path, boundary)[::-1]

    def mentioned(
        self, mention: str, source: Document, starts: Iterable[Path], home: Path, boundary: Path | None
    ) -> Path | None:
        """The file that an `@` names, from the first of `starts` that has it, if it may be brought in."""
        bare = bare_path(mention)
        paths = (typed_path(text, start, home) for start in starts for text in (mention, bare))
        # Unlike Path.is_file, this takes any text, however long or odd, for a name that is not there.
        if not (path := next((path for path in paths if os.path.isfile(path)), None)):  # noqa: PTH113
            if looks_like_file(bare):
                self.findings.warn(source.at_text(f"@{bare}"), f"imports @{bare}, but there is no such file.")
        elif not self._may_reach(str(target := real(path)), boundary):
            self.findings.withhold(source.path, f"imports {target}")
        elif not self.may_read(path):
            problem = f"@{bare} is not imported, as a Read rule covers {target}."
            self.findings.warn(source.at_text(f"@{bare}"), problem)
        else:
            return target
        return None

    def check_frontmatter(self, document: Document, supported: frozenset[str] | None) -> None:
        """With None, any key will do."""
        for line, problem in document.frontmatter.problems:
            self.findings.warn(f"{document.path}:{line}", problem)
        if supported and (others := document.frontmatter.other_than(supported)):
            self.findings.warn(document.at_key(others[0]), f"not supported, so ignored: {', '.join(others)}")

    def _read(self, path: str, target: str, status: os.stat_result) -> Document | None:
        if not stat.S_ISREG(status.st_mode):
            self.findings.warn(path, "not loaded, as it is not a file.")
            return None
        try:
            path.encode()  # the name goes into the log
            if status.st_size > _LARGEST:
                self.findings.warn(path, "not loaded, as it is over 4 MiB. Split it up.")
                text = _TOO_LARGE
            else:
                with open(target, encoding="utf-8-sig") as file:  # noqa: PTH123
                    text = file.read()
        except UnicodeEncodeError:
            self.findings.warn(path, "not loaded, as its name is not UTF-8. Rename it.")
            return None
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            self.findings.warn(f"{path}:{line}", "not loaded, as it is not UTF-8. Save it as UTF-8.")
            text = _NOT_UTF_8
        return Document(Path(path), target, text, *split_frontmatter(text))

    def _admits(self, path: Path | str, target: str, boundary: Path | None) -> bool:
        if not (admitted := self._may_reach(target, boundary)):
            self.findings.withhold(path, f"links to {target}")
        return admitted

    def _may_reach(self, target: str, boundary: Path | None) -> bool:
        if boundary is None:
            return True
        top, inside = str(boundary).rstrip("/"), f"{target}/"
        if inside.startswith(f"{top}/") and "/.git/" not in inside[len(top) :]:
            return True
        # Consent is given file by file. Otherwise a pull, or the agent, could add an import of any other.
        return self._consent.covers(target)

    def _report(self, path: Path | str, error: OSError) -> None:
        if not isinstance(error, FileNotFoundError | NotADirectoryError):
            self.findings.warn(path, f"not loaded, as it cannot be read ({error.strerror}).")
        elif os.path.lexists(path):
            problem = "a broken link" if isinstance(error, FileNotFoundError) else "not a folder"
            self.findings.warn(path, f"not loaded, as it is {problem}.")
