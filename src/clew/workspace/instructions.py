"""CLAUDE.md, AGENTS.md and rules: those that always apply, and those that a file brings in when touched.

No file is given twice, however many links, imports or folders lead to it.
"""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from clew.engine.events import Section
from clew.engine.quoting import escape
from clew.workspace.findings import printable_line
from clew.workspace.flags import SOURCES
from clew.workspace.globs import covers, folders_between, matches
from clew.workspace.markdown import mentions, without_comments
from clew.workspace.places import Places
from clew.workspace.reader import Document, Found, Reader
from clew.workspace.settings.scopes import Scopes

FILE_NAMES = ("CLAUDE.md", "AGENTS.md", "CLAUDE.local.md")
_MOST_HOPS = 4  # Claude Code's documented limit
_RULE_KEYS = frozenset({"paths", "name", "description"})  # the last two are labels for people

Level = Literal["Managed", "User", "Project", "Local"]


class Origin(Struct, frozen=True):
    """In the terms of an InstructionsLoaded hook."""

    memory_type: Level
    reason: Literal["session_start", "nested_traversal", "path_glob_match", "include"]
    globs: tuple[str, ...] = ()
    parent: Path | None = None
    """The file that imports it."""


class _Source(Struct, frozen=True):
    document: Document
    level: Level
    boundary: Path | None
    base: Path
    """The folder that it belongs to, where its `paths` start."""
    paths: tuple[str, ...] = ()
    """Without them it applies wherever its folder does."""


class Instructions:
    def __init__(self, places: Places, scopes: Scopes, reader: Reader, added: Sequence[Path]) -> None:
        self._places, self._reader, self._findings = places, reader, reader.findings
        self._flags = scopes.flags
        with_added = scopes.switch("CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD")
        self.folders = list(dict.fromkeys([*places.ancestry, *(added if with_added else ())]))
        """Those whose files always apply."""
        self._off = scopes.switch("CLAUDE_CODE_DISABLE_CLAUDE_MDS")
        self._choice = scopes.first(lambda v: v.plugin_configs.instruction_files) or "claude-md-or-agents-md"
        self._managed_texts = [(f.source, f.values.claude_md) for f in scopes.files if f.values.claude_md]
        excludes = scopes.joined(lambda values: values.claude_md_excludes)
        self._excludes = tuple(f"{places.user_home}{p[1:]}" if p.startswith("~/") else p for p in excludes)
        self._reads_agents_md = False
        self._standing: set[str] | None = None
        """The files that `standing` last gave."""
        self._scoped_names: dict[str, str] = {}
        self.origins = {name: Origin("Managed", "session_start") for name, _ in self._managed_texts}

    def standing(self) -> list[Section]:
        given: set[str] = set()
        self._standing = given
        if self._off:
            return []
        places = self._places
        sections = [_section("instructions", source, text) for source, text in self._managed_texts]
        sources = self._file(places.managed, "CLAUDE.md", "Managed", None)
        if self._choice != "managed-only":
            self._reads_agents_md = self._choice == "claude-md-and-agents-md" or (
                self._choice == "claude-md-or-agents-md"
                and not any(map(self._has_claude_md, places.ancestry))
            )
            if self._flags.discovers("user"):
                sources += [*self._file(places.config, "CLAUDE.md", "User", None), *self._user_rules()]
            sources += [source for folder in self.folders for source in self._sources_in(folder)]
        for source in sources:
            if not source.paths:
                sections += self._load("instructions", source, given)
        return [section for section in sections if section.text]

    def scoped(self, file: str) -> list[Section]:
        sources = [
            source
            for source in self._on_demand(list(folders_between(self._places.cwd, file)))
            if not source.paths
            or covers(source.paths, source.base, file, source.document.path, self._findings)
        ]
        given = set(self._standing or ())
        return [section for source in sources for section in self._load("scoped", source, given)]

    def waiting(self, nested: Sequence[Path]) -> Iterator[tuple[str, Path, tuple[str, ...]]]:
        """Each file that `scoped` could give, with the folder and the patterns that bring it in."""
        sources = self._on_demand(nested)
        given = set(self._standing or ())
        for source in sources:
            yield from ((s.name, source.base, source.paths) for s in self._load("scoped", source, given))

    def reload(self, name: str) -> Section | None:
        path = Path(name)
        is_import = path.name not in FILE_NAMES and not self._is_rule(path)
        if self._off or (is_import and not self._reader.may_read(path)):
            return None
        is_users = path.is_relative_to(self._places.config / "rules")
        document = self._reader.read(path, None if is_users else self._places.boundary(path.parent))
        if not document or document.target in (self._standing or ()) or self._is_excluded(document):
            return None
        self.origins.setdefault(name, Origin("User" if is_users else "Project", "nested_traversal"))
        section = self._render("scoped", document, name)
        return section if section.text else None

    def why_unused(self, path: Path) -> str:
        """For an instruction file or a rule that is neither standing nor waiting."""
        if self._off or self._choice == "managed-only":
            return "instruction files are turned off"
        if not all(map(self._flags.discovers, SOURCES)):
            return "--bare or --setting-sources may leave it out"
        if (target := os.path.realpath(path)) in (self._standing or ()) or target in self._scoped_names:
            return "it is empty" if target == str(path) else f"it is a link to {target}"
        if path.name == "AGENTS.md" and not self._reads_agents_md:
            return "CLAUDE.md is used in its place"
        document = self._reader.read(path, self._places.boundary(path.parent))
        return "claudeMdExcludes covers it" if document and self._is_excluded(document) else "see the warning"

    def _on_demand(self, nested: Sequence[Path]) -> list[_Source]:
        if self._off or self._choice == "managed-only":
            return []
        if self._standing is None:
            self.standing()
        rules = [*self._user_rules(), *(rule for folder in self.folders for rule in self._rules_in(folder))]
        below = [source for folder in nested for source in self._sources_in(folder)]
        return [rule for rule in rules if rule.paths] + below

    def _has_claude_md(self, folder: Path) -> bool:
        names = ["CLAUDE.md", "CLAUDE.local.md"]
        names += [".claude/CLAUDE.md"] if self._places.project_config(folder) else []
        return any(os.access(f"{folder}/{name}", os.F_OK) for name in names)

    def _sources_in(self, folder: Path) -> list[_Source]:
        def present(level: Level, *names: str) -> list[_Source]:
            if not self._flags.discovers("local" if level == "Local" else "project"):
                return []
            if not (found := [name for name in names if os.path.lexists(f"{folder}/{name}")]):
                return []
            boundary = self._places.boundary(folder)
            return [source for name in found for source in self._file(folder, name, level, boundary)]

        names = ["CLAUDE.md", "AGENTS.md"] if self._reads_agents_md else ["CLAUDE.md"]
        sources = present("Project", *names)
        if self._places.project_config(folder):
            sources += [*present("Project", *(f".claude/{name}" for name in names)), *self._rules_in(folder)]
        return sources + present("Local", "CLAUDE.local.md")

    def _file(self, folder: Path, name: str, level: Level, boundary: Path | None) -> list[_Source]:
        document = self._read(folder / name, boundary)
        return [_Source(document, level, boundary, folder)] if document else []

    def _user_rules(self) -> Iterator[_Source]:
        if self._flags.discovers("user"):
            yield from self._rules(self._places.config, "User", None, self._places.root)

    def _rules_in(self, folder: Path) -> Iterator[_Source]:
        if self._flags.discovers("project") and (config := self._places.project_config(folder)):
            yield from self._rules(config, "Project", self._places.boundary(folder), folder)

    def _rules(self, config: Path, level: Level, boundary: Path | None, base: Path) -> Iterator[_Source]:
        for found in self._reader.markdown_under(config / "rules", boundary):
            if document := self._read(found, boundary):
                self._reader.check_frontmatter(document, _RULE_KEYS)
                yield _Source(document, level, boundary, base, document.frontmatter.items("paths"))

    def _read(self, file: Path | Found, boundary: Path | None) -> Document | None:
        """A repository's link brings in another file just as an import does."""
        document = self._reader.read(file, boundary)
        is_link = document and boundary and document.target != str(document.path)
        if document and is_link and not self._reader.may_read(Path(document.target)):
            self._findings.warn(document.path, f"not loaded, as a Read rule covers {document.target}.")
            return None
        return document

    def _is_excluded(self, document: Document) -> bool:
        if not self._excludes or document.path.is_relative_to(self._places.managed):
            return False
        paths = (str(document.path), document.target)
        return any(matches(path, self._excludes, "claudeMdExcludes", self._findings) for path in paths)

    def _load(self, kind: str, source: _Source, given: set[str]) -> Iterator[Section]:
        """A file and its imports, level by level, so that each is reached in the fewest hops."""
        if kind == "instructions":
            origin = Origin(source.level, "session_start")
        elif source.paths:
            origin = Origin(source.level, "path_glob_match", source.paths)
        else:
            origin = Origin(source.level, "nested_traversal")
        pending = [(source.document, origin, 0)]
        for document, origin, hops in pending:
            if document.target in given or self._is_excluded(document):
                continue
            if hops > _MOST_HOPS:
                self._findings.warn(document.path, f"not loaded, as it is over {_MOST_HOPS} imports deep.")
                continue
            given.add(document.target)
            name = str(document.path)
            if kind == "scoped":  # the caller knows a section by its name, so two links to a file share one
                name = self._scoped_names.setdefault(document.target, name)
            self.origins[name] = origin
            if (section := self._render(kind, document, name)).text:
                yield section
            included = Origin(source.level, "include", parent=document.path)
            pending += [(each, included, hops + 1) for each in self._imports_of(document, source.boundary)]

    def _imports_of(self, document: Document, boundary: Path | None) -> Iterator[Document]:
        reader, home = self._reader, self._places.user_home
        for mention in mentions(self._text_of(document)) if _is_markdown(document) else ():
            target = reader.mentioned(mention, document, [Path(document.target).parent], home, boundary)
            if target and (imported := reader.read(target, boundary)):
                yield imported

    def _is_rule(self, path: Path) -> bool:
        return "/.claude/rules/" in str(path) or str(path).startswith(f"{self._places.config}/rules/")

    def _text_of(self, document: Document) -> str:
        text = document.body if self._is_rule(document.path) else document.text
        return without_comments(text) if _is_markdown(document) else text

    def _render(self, kind: str, document: Document, name: str) -> Section:
        paths = document.frontmatter.items("paths") if self._is_rule(document.path) else ()
        scope = f", for files that match {', '.join(paths)}" if paths else ""
        return _section(kind, name, self._text_of(document), scope)


def _section(kind: str, name: str, text: str, scope: str = "") -> Section:
    label = printable_line(f"Instructions from {name}{scope}:")
    return Section(kind, name, escape(f"{label}\n{text.strip()}") if text.strip() else "")


def _is_markdown(document: Document) -> bool:
    """An imported source file is given as it is: its `@` and `<!--` are its own."""
    return document.path.suffix.lower() in (".md", ".markdown", ".txt", "")
