"""What would load in a folder, found without a model call, a key or a session."""

from typing import NoReturn

from msgspec.structs import replace

from clew.agent.consent import WITHHELD, starting_mode
from clew.agent.options import Options, model_choice
from clew.engine.masking import Masker
from clew.loop.context.overview import Overview, overview
from clew.loop.resources.build import build_resources, main_role
from clew.loop.resources.resources import Resources
from clew.providers.connect import Description, describe
from clew.store.catalogue import new_log
from clew.workspace.workspace import Workspace


def resources_for(
    options: Options, workspace: Workspace, *, has_user: bool = False
) -> tuple[Resources, Description]:
    choice = model_choice(options, workspace)
    model = describe(choice, workspace.env, workspace.clew_home)
    resources = build_resources(
        main_role(workspace),
        model,
        choice,
        masker=Masker({}),
        log=new_log(workspace.project_folder),
        loop=_no_session,
        report=lambda _: None,
        has_user=has_user,
    )
    return resources, model


def survey(options: Options, workspace: Workspace) -> Overview:
    resources, model = resources_for(options, workspace)
    mode, about_mode = starting_mode(options, workspace, None)
    found = overview(resources.sources.first_state(mode), model.capacity, resources)
    warnings = [about_mode, *found.warnings, *(f"{WITHHELD}: {line}" for line in workspace.withheld)]
    return replace(found, model=model.name, warnings=list(filter(None, warnings)))


def _no_session() -> NoReturn:
    raise AssertionError("a survey runs no tool")
