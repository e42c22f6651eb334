"""Both directions between Clew and the program that drives it: its lines in order, and Clew's requests."""

import asyncio
import sys
from itertools import count

from clew.cli.result import Json
from clew.cli.stream.incoming import ControlRequest, ControlResponse, Response, UserLine, parse
from clew.cli.stream.lines import Lines
from clew.engine.quoting import one_line
from clew.errors import ClewError
from clew.system.stdio import read_lines

Arrival = ControlRequest | UserLine | ClewError | None
"""An error stands for a line that is not understood, and None for the end of the input."""


class HostGoneError(ClewError):
    def __init__(self) -> None:
        super().__init__("the host has closed Clew's input, so it cannot answer")


class Channel:
    def __init__(self, lines: Lines) -> None:
        self.arrivals: asyncio.Queue[Arrival] = asyncio.Queue()
        self._lines = lines
        self._line_numbers, self._request_numbers = count(1), count(1)
        self._awaited: dict[str, asyncio.Future[Response | None]] = {}
        self._has_ended = False
        if sys.stdin:
            read_lines(sys.stdin.fileno(), self._take, self._end)
        else:
            self._end()

    async def ask(self, subtype: str, fields: Json) -> Json:
        """Raises ClewError. If it is cancelled, the host is told so."""
        if self._has_ended:
            raise HostGoneError
        id = f"clew-{next(self._request_numbers)}"
        self._awaited[id] = asyncio.get_running_loop().create_future()
        self._lines.write(
            {"type": "control_request", "request_id": id, "request": {"subtype": subtype, **fields}}
        )
        try:
            answer = await self._awaited[id]
        except asyncio.CancelledError:
            self._lines.write({"type": "control_cancel_request", "request_id": id})
            raise
        finally:
            del self._awaited[id]
        if not answer:
            raise HostGoneError
        if answer.subtype == "error":
            raise ClewError(f"the host failed: {one_line(answer.error, 400)}")
        return answer.response or {}

    def respond(self, request: ControlRequest, outcome: Json | Exception) -> None:
        body: Json = {"subtype": "success", "response": outcome}
        if isinstance(outcome, Exception):
            body = {"subtype": "error", "error": str(outcome)}
        self._lines.write({"type": "control_response", "response": body | {"request_id": request.request_id}})

    def _take(self, line: bytes) -> None:
        number = next(self._line_numbers)
        try:
            parsed = parse(line) if line.strip() else None
        except ValueError as error:
            self.arrivals.put_nowait(ClewError(f"Line {number} of the input is skipped: {error}."))
            return
        match parsed:
            case ControlResponse(response=answer):
                self._settle(answer.request_id, answer)
            case ControlRequest() | UserLine():
                self.arrivals.put_nowait(parsed)

    def _settle(self, id: str, answer: Response | None) -> None:
        """An answer may cross the request's cancellation."""
        if (awaited := self._awaited.get(id)) and not awaited.done():
            awaited.set_result(answer)

    def _end(self) -> None:
        self._has_ended = True
        for id in self._awaited:
            self._settle(id, None)
        self.arrivals.put_nowait(None)
