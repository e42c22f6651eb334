"""Decides whether keys go to the draft or to a question, which may appear at any moment.

Typing that was meant for the draft never answers a question:

- If the user was writing when the question appeared, or has written since, every key goes on into the
  draft, however long they pause, until they press Tab.
- Otherwise the question takes keys once it has been on the screen for a moment with no key pressed.
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

from prompt_toolkit.layout import BufferControl

from clew.terminal.dialog import Dialog
from clew.terminal.editing.draft import Draft

Cause = Literal["key", "command", "agent"]
"""What brought a question up. The user expects it after their own key or command."""

# Seconds with no key pressed.
_TO_NOTICE = 0.4  # longer than it takes to see a question and stop a finger
_TO_DRAIN = 0.02  # enough to read the keys that are already on their way


class Focus:
    def __init__(self, draft: Draft, redraw: Callable[[], None]) -> None:
        self.dialog: Dialog | None = None
        self.is_on_dialog = False
        self.control = BufferControl(draft.buffer)
        """Its buffer is the one that prompt_toolkit's editing keys change."""
        self._draft, self._redraw = draft, redraw
        self._cause: Cause = "agent"
        self._was_writing = False
        """There was a draft when the question appeared. It may have been sent or erased since."""
        self._has_tabbed = False
        """The last key that the draft got was a Tab."""
        self._is_handling_tab = False
        self._timer: asyncio.TimerHandle | None = None
        draft.buffer.on_text_changed += lambda _: self._on_typing()

    @property
    def waits_for_tab(self) -> bool:
        if not self.dialog or self._has_tabbed or self._cause == "key":
            return False
        return self._was_writing or bool(self._draft.text)

    @property
    def may_send(self) -> bool:
        """Under a question, Enter sends only a message begun before it. Any other is a hasty answer."""
        return not self.dialog or self._was_writing

    @contextmanager
    def asking(self, dialog: Dialog, cause: Cause) -> Iterator[None]:
        self.dialog, self._cause = dialog, cause
        self._was_writing, self._has_tabbed = bool(self._draft.text), False
        self.to_draft()
        try:
            yield
        finally:
            self.dialog = None
            self.to_draft()

    def to_draft(self) -> None:
        """The wait for a still keyboard begins again with the next frame."""
        if self._timer:
            self._timer.cancel()
        self._timer, self.is_on_dialog, self.control.buffer = None, False, self._draft.buffer
        self._redraw()

    def on_tab(self) -> None:
        if self._draft.is_in_completable_word:  # this Tab was meant for the word, so it only ends it
            self._draft.buffer.insert_text(" ")
        else:
            self._is_handling_tab = True

    def after_key(self) -> None:
        if self.dialog and (self.dialog.answer.done() or not self.is_on_dialog):
            self._has_tabbed, self._is_handling_tab = self._is_handling_tab, False
            self.to_draft()

    def on_dialog_drawn(self) -> None:
        if not (self.is_on_dialog or self._timer or self.waits_for_tab):
            wait = _TO_NOTICE if self._cause == "agent" and not self._has_tabbed else _TO_DRAIN
            self._timer = asyncio.get_running_loop().call_later(wait, self._to_dialog)

    def _on_typing(self) -> None:
        self._has_tabbed = False
        if self.waits_for_tab:
            self.to_draft()

    def _to_dialog(self) -> None:
        self._timer = None
        if self.dialog and not self.dialog.answer.done():
            self.is_on_dialog, self.control.buffer = True, self.dialog.field
            if self._draft.text:  # an Enter may yet be meant for that
                self.dialog.unpoint()
        self._redraw()
