"""Recall: finds and brings back what has left the view."""

from collections.abc import Callable

from msgspec import Struct

from clew.engine.events import ToolSpec
from clew.engine.media import described
from clew.engine.search.texts import RECALL
from clew.permissions.access import Access, Harmless
from clew.session.journal import Journal
from clew.session.output import Output
from clew.session.recall import RecallError, files_at, is_address, look_up, media_at, recall, scoped
from clew.store.subagents import copy_media
from clew.tools.base import CallContext, Tool, ToolError


class RecallInput(Struct, frozen=True):
    query: str = ""
    address: str = ""


class RecallTool(Tool[RecallInput]):
    name = RECALL
    description = (
        "Get exact text or images from anywhere in this session, even if cut, cleared or compacted, "
        'rerunning nothing. query: words, names or a "phrase" to search for. '
        "address: e12, e12@4096 (from that byte), e1-e40 (a list), user (all their messages). "
        "With both, it searches there."
    )
    brief = "Bring back removed text. Give words to search for, or an address such as e12."
    input_type = RecallInput

    def __init__(self, journal: Callable[[], Journal]) -> None:
        self._journal = journal

    def spec(self, *, small: bool = False) -> ToolSpec:
        if not small:
            return super().spec()
        # Neither field is required, and a query may be an address.
        schema = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}
        return ToolSpec(self.name, self.brief, schema)

    def access(self, call: RecallInput, context: CallContext) -> Access:
        return Harmless()

    async def run(self, call: RecallInput, context: CallContext) -> Output:
        journal, query, where = self._journal(), call.query.strip(), call.address.strip()
        try:
            if where and query in ("", where):
                media = media_at(journal, where)
                text = recall(journal, where, context.budget, context.count)
            else:
                where = query = scoped(query, where) if where else query
                text = await look_up(journal, query, context.budget, context.count)
                media = media_at(journal, query) if is_address(query) else ()
        except RecallError as error:
            raise ToolError(str(error)) from error
        if media and (kept := files_at(journal, where)).folder != journal.files.folder:  # a subagent's
            copy_media(media, kept, journal.files)
        if gone := [image for image in media if not journal.files.media(image)]:
            text += f"\n[No longer on disk: {described(gone)}.]"
        return Output(text, paged=True, media=tuple(image for image in media if image not in gone))
