import asyncio

import pytest

from clew.engine.masking import NO_SECRETS
from clew.engine.size.counting import Meter
from clew.store.files import SessionFiles
from clew.tools.base import CallContext, ToolError
from clew.tools.files.read import ReadTool
from support.media import opened


class Reader:
    """Writes a file, and has Read look at it."""

    def __init__(self, project, env, folder):
        self.project, self.env = project, env
        self.files = SessionFiles(folder, NO_SECRETS)
        self.budget = 25_000
        self.meter = Meter()

    @property
    def context(self):
        here = self.project
        return CallContext(
            here, here, self.env, self.budget, self.meter.count, {}, self.files, lambda _: True
        )

    def __call__(self, name, contents=None, **arguments):
        if contents is not None:
            (self.project / name).write_bytes(contents)
        tool = ReadTool()
        return asyncio.run(tool.run(tool.parse({"file_path": name, **arguments}), self.context))

    def refusal(self, name, contents=None, **arguments):
        with pytest.raises(ToolError) as error:
            self(name, contents, **arguments)
        return str(error.value)

    def image(self, name, contents=None, **arguments):
        """As the model would get it."""
        (media,) = self(name, contents, **arguments).media
        image = opened(data := self.files.media(media))
        assert (image.size, image.get_format_mimetype()) == ((media.width, media.height), media.type)
        assert len(data) == media.size <= 1_000_000
        return image


@pytest.fixture
def read(project, env, home):
    return Reader(project, env, home / "session")
