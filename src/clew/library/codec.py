"""Between the caller's messages and the JSON that `wire.given` reads. A framework has a subclass."""

from typing import Any

from clew.library.values import plain
from clew.wire.given import SYSTEM_ROLES, InputError
from clew.wire.history import Json


class Codec:
    """For dictionaries, and the objects of the Anthropic and OpenAI SDKs."""

    def is_system(self, message: Any) -> bool:
        role = message.get("role") if isinstance(message, dict) else getattr(message, "role", None)
        return role in SYSTEM_ROLES

    def sendable(self, message: Any) -> Any:
        """A whole response of the Messages API also has an id and usage, which a request may not hold."""
        if isinstance(message, dict):
            is_response = message.get("type") == "message" and "stop_reason" in message
            return {"role": "assistant", "content": message.get("content")} if is_response else message
        if hasattr(message, "stop_reason"):
            return {"role": "assistant", "content": message.content}
        return message

    def read(self, message: Any) -> Json:
        if not isinstance(read := plain(message), dict):
            raise InputError(f"is a {type(message).__name__}, not a message")
        if "choices" in read:
            raise InputError("is a whole completion. Append its choices[0].message")
        if "finish_reason" in read and "message" in read:
            raise InputError("is a completion's choice. Append its message")
        return read

    def write(self, message: Json, original: Any) -> Any:
        """For a message that is new, or is `original` changed."""
        return message

    def gather(self, messages: list[Any]) -> list[Any]:
        """The messages of one request, as a summariser is given them."""
        return messages
