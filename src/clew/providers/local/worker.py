"""The program that does one job for Clew, in a process of its own, and ends when its input is closed.

llama.cpp takes over the signals of the process that it runs in, logs to its standard error, and aborts it on
a failed assertion. The hub's client reads the process's environment, and cannot be cancelled.
"""

import os
import sys
import threading
from pathlib import Path

import msgspec

from clew.errors import ClewError
from clew.providers.local.cpus import allowed_cpus
from clew.providers.local.jobs import LONGEST_WAIT, Answer, Fetch, Job, Serve

_BATCH = 128  # tokens read between checks for a cancelled request: about three seconds on a slow CPU


def main() -> None:
    job = msgspec.json.decode(sys.stdin.buffer.readline(), type=Job)
    threading.Thread(target=_end_with_input, daemon=True).start()
    try:
        if isinstance(job, Fetch):
            _fetch(job)
        else:
            _serve(job)
    except ClewError as error:
        _answer(Answer(error=str(error)))


def _end_with_input() -> None:
    os.read(sys.stdin.fileno(), 1)  # returns when Clew ends, even if it was killed
    os._exit(0)


def _answer(answer: Answer) -> None:
    os.write(sys.stdout.fileno(), msgspec.json.encode(answer) + b"\n")


def _fetch(job: Fetch) -> None:
    from clew.providers.local.fetch import fetch

    fetch(job.repository, Path(job.target))
    _answer(Answer())


def _serve(job: Serve) -> None:
    import xllamacpp  # type: ignore[import-untyped]

    settings = xllamacpp.CommonParams()
    settings.model.path = job.path
    settings.n_ctx = job.window
    settings.n_batch = settings.n_ubatch = _BATCH
    if cpus := allowed_cpus():
        settings.cpuparams.n_threads = settings.cpuparams_batch.n_threads = cpus
    settings.n_parallel = 1
    settings.cache_ram_mib = 0  # one conversation, which the slot itself holds
    settings.hostnames, settings.port, settings.api_keys = ["127.0.0.1"], 0, [job.key]
    settings.timeout_read = settings.timeout_write = LONGEST_WAIT
    settings.ui = False
    settings.verbosity = 1  # errors only
    # Thinking takes minutes a step on a CPU.
    settings.enable_reasoning = 0
    settings.default_template_kwargs = {"enable_thinking": "false"}
    try:
        server = xllamacpp.Server(settings)
    except RuntimeError:
        sys.exit(1)  # its log has the cause, and the exception does not
    _answer(Answer(address=server.listening_address))
    threading.Event().wait()


if __name__ == "__main__":
    main()
