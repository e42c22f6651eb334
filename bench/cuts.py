"""Cuts each Claude Code transcript in a folder after every line, imports it, and sees that it resumes.

Run it: PYTHONPATH=tests python -m bench.cuts FOLDER
"""

import asyncio
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from msgspec.structs import replace

from bench.harness.runs import Site, repository
from clew.agent.agent import Agent
from clew.agent.options import Options
from clew.replay.importing import import_transcript
from clew.workspace.workspace import Workspace
from support.server import Server, say

_AT_ONCE = 6


def _fault_at(site: Site, transcript: Path, kept: int) -> str:
    """Cut after that many lines. Every other cut also has half of the next line, as a kill leaves it."""
    lines = [*transcript.read_bytes().splitlines(keepends=True), b""]
    with TemporaryDirectory() as folder:
        path = Path(folder, transcript.name)
        path.write_bytes(b"".join(lines[:kept]) + lines[kept][: len(lines[kept]) // 2 * (kept % 2)])
        path.with_suffix("").symlink_to(transcript.with_suffix(""))
        return asyncio.run(_fault_in(Site(site.project, {**site.env, "CLEW_HOME": f"{folder}/clew"}), path))


async def _fault_in(site: Site, path: Path) -> str:
    """The server refuses whatever a provider would."""
    with Server() as server:
        server.responder = say("Fine.")
        options = Options(cwd=site.project, env={**site.env, **server.variables})
        log = import_transcript(path, Workspace(options.cwd, options.env, options.flags)).log
        async with Agent(replace(options, resume=log.stem)) as agent:
            await agent.send("GO ON")
        asked = any("GO ON" in request.text for request in server.ordinary)
        return "\n".join(server.problems()) or ("" if asked else "no request was made")


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(folder: Path) -> None:
    transcripts, faults = sorted(folder.absolute().glob("*.jsonl")), 0
    with repository() as site:
        os.environ.clear()
        os.environ.update(site.env)
        with ProcessPoolExecutor(_AT_ONCE) as pool:
            for transcript in transcripts:
                cuts = range(1, len(transcript.read_bytes().splitlines()) + 1)
                for line, fault in enumerate(pool.map(partial(_fault_at, site, transcript), cuts), 1):
                    if fault:
                        faults += 1
                        print(f"{transcript.name}, cut after line {line}: {fault}")
                print(f"{transcript.name}: {len(cuts):,} cuts", flush=True)
    print(f"{len(transcripts)} transcripts, {faults} cuts that did not resume")
    sys.exit(bool(faults) or not transcripts)


if __name__ == "__main__":
    main()
