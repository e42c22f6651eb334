"""The journal that an import writes through."""

import time
from pathlib import Path

from msgspec.structs import replace

from clew.engine.events import Reply
from clew.engine.masking import Masker
from clew.session.journal import Journal


class ImportJournal(Journal):
    """Events keep their recorded times, but a log's times never fall, and none is in the future."""

    def __init__(self, path: Path, masker: Masker) -> None:
        super().__init__(path, lambda _: None, masker)
        self._opened, self._at = time.time(), 0.0
        self.now = lambda: self._at or self._opened

    def advance(self, at: float) -> None:
        if at > self._at or not self._at:
            self._at = min(at, self._opened) if at > 0 else self._opened

    def record_unseen(self, reply: Reply) -> None:
        """Logs it and leaves it out of the view in memory. Its results then reach only the ledger."""
        self._log.append(replace(self.masker.mask_within(reply), id=self.next_id, at=self.now()))
        self.next_id += 1
        self.state.has_replied = True
        self.state.call_ids.update([call.id for call in reply.calls])
