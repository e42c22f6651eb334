"""The editor as one session sees it: what it can do, and how to tell or ask it something."""

import re
from typing import Any
from uuid import uuid4

from clew.acp.rpc import Json, Peer, Shape
from clew.terminal.text import inert


class Editor:
    def __init__(self, peer: Peer, capabilities: Json, session_id: str) -> None:
        self._peer, self._capabilities, self.session_id = peer, capabilities, session_id
        self._held: list[tuple[str, Json]] | None = []
        """Updates wait here until the editor knows of the session, or it would drop them."""

    def supports(self, capability: str) -> bool:
        """`capability` is a path such as "fs.readTextFile". An empty object there means yes."""
        found: Any = self._capabilities
        for name in capability.split("."):
            found = found.get(name) if isinstance(found, dict) else None
        return found is True or isinstance(found, dict)

    def release(self) -> None:
        """Sends the updates that were held, and later ones at once."""
        held, self._held = self._held or [], None
        for kind, fields in held:
            self.update(kind, fields)

    def update(self, kind: str, fields: Json) -> None:
        if self._held is None:
            update = {"sessionUpdate": kind, **fields}
            self._peer.notify("session/update", {"sessionId": self.session_id, "update": update})
        else:
            self._held.append((kind, fields))

    def say(self, markdown: str) -> None:
        """A message of Clew's own, apart from the model's."""
        content = text_block(f"\n\n{markdown}\n\n")
        self.update("agent_message_chunk", {"content": content, "messageId": str(uuid4())})

    def note(self, text: str, severity: str = "warning") -> None:
        """An editor need not show a notice, so what the user must see goes through `say`."""
        if self.supports("session.notices"):
            self.update("notice", {"severity": severity, "title": inert(text)})
        else:
            self.say(escaped(text))

    async def ask(self, method: str, params: Json, shape: type[Shape]) -> Shape:
        """Raises RpcError."""
        return await self._peer.request(method, {"sessionId": self.session_id, **params}, shape)


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def escaped(text: str) -> str:
    """An editor renders Markdown, in which a file's text could hide, or load an image."""
    return re.sub(r"[\\`*_\[\]<>]", r"\\\g<0>", inert(text))


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{inert(text)}\n{fence}"
