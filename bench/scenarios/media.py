"""The memory that images and web pages take while they are decoded, beside a session that has neither."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from html import escape
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from textwrap import wrap

from PIL import Image, ImageDraw

from bench.harness.corpus import Corpus
from bench.harness.report import Row
from bench.harness.runs import UNASKED, repository
from support.mcp_servers import use
from support.server import call, say


def _screenshot(path: Path, text: str) -> None:
    image = Image.new("RGB", (1920, 1080), "white")
    ImageDraw.Draw(image).multiline_text((10, 10), "\n".join(wrap(text, 300)), fill="black")
    image.save(path)


def _page(corpus: Corpus, size: int) -> str:
    page = "<!doctype html><title>Source</title>"
    while len(page) < size:
        prose, code = escape(corpus.take(5)), escape(corpus.take(20))
        page += f'<section><h2>Part</h2><p>{prose} <a href="/more">More</a></p><pre>{code}</pre></section>'
    return page


class _Files(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def _serving(folder: Path) -> Iterator[str]:
    with HTTPServer(("127.0.0.1", 0), partial(_Files, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def media(quick: bool) -> Iterator[Row]:
    """Once only: peak memory hardly varies."""
    shots, page_size = (2, 100_000) if quick else (40, 4_900_000)
    corpus = Corpus()
    with repository() as site, _serving(site.project) as url:
        for number in range(shots):
            _screenshot(site.project / f"{number}.png", corpus.take(150))
        (site.project / "page.html").write_text(_page(corpus, page_size), "utf-8")
        plain = site.run(UNASKED, [call("Read", file_path="README")])
        seeing = site.run(UNASKED, [call("Read", file_path=f"{number}.png") for number in range(shots)])
        fetch = use("WebFetch", url=f"{url}/page.html", prompt="What is it?")
        fetching = site.run(UNASKED, [fetch, say("What the small model makes of it.")])
    yield Row(f"Peak memory with {shots} screenshots of 1920 by 1080", seeing.peak_mb, "MB", plain.peak_mb)
    yield Row(f"Peak memory with a web page of {page_size / 1e6:g} MB", fetching.peak_mb, "MB", plain.peak_mb)
