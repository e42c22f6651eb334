"""The connections to models that all the loops of a run share."""

import asyncio

from msgspec.structs import replace

from clew.engine.masking import Masker
from clew.loop.models.costs import CostTracker, MeteredModel
from clew.providers.connect import Choice, connect, describe
from clew.providers.model import Model, Report
from clew.providers.routes import is_local
from clew.workspace.workspace import Workspace


class Connections:
    def __init__(
        self,
        workspace: Workspace,
        masker: Masker,
        report: Report,
        costs: CostTracker,
        given: Model | None = None,
    ) -> None:
        """A `given` model is used whatever name is asked for, and its caller closes it."""
        self.env, self.costs = workspace.env, costs
        self.given = given and MeteredModel(given, costs)
        self._home, self._masker, self._report = workspace.clew_home, masker, report
        self._open: dict[Choice, tuple[Model, str]] = {}
        self._opening = asyncio.Lock()

    async def to(self, choice: Choice) -> tuple[Model, str]:
        """The model, and the name that would choose it again."""
        if self.given:
            return self.given, self.given.capacity.model
        async with self._opening:
            name = describe(choice, self.env, self._home).name
            key = replace(choice, model=name, setting=None, resumed=None)
            if is_local(name):  # its weights must be loaded once, whoever asks
                key = Choice(model=name)
            if key not in self._open:
                masked = replace(choice, on_key=lambda secret: self._masker.learn({"API_KEY": secret}))
                model = await connect(masked, self.env, self._home, self._report)
                self._open[key] = MeteredModel(model, self.costs), name
        return self._open[key]

    async def close(self) -> None:
        for model, _ in self._open.values():
            await model.close()
