import sys
from pathlib import Path

import pytest

from clew.system.environment import child_environment, find_program

OWN = f"{sys.prefix}/bin"
ACTIVE = {"PATH": f"{OWN}:/bin", "VIRTUAL_ENV": sys.prefix}
LAUNCHED = ACTIVE | {"UV": "/bin/uv"}


def test_an_environment_that_a_launcher_added_for_clew_is_removed(project):
    assert child_environment(LAUNCHED, project) == {"PATH": "/bin", "UV": "/bin/uv", "CLAUDECODE": "1"}


@pytest.mark.parametrize(
    "variables",
    [ACTIVE, LAUNCHED | {"PATH": f"{OWN}:{OWN}:/bin"}, LAUNCHED | {"UV_PROJECT_ENVIRONMENT": sys.prefix}],
)
def test_an_environment_that_the_user_chose_stays(project, variables):
    assert child_environment(variables, project).items() >= ACTIVE.items()


def test_the_projects_own_environment_stays():
    assert child_environment(LAUNCHED, Path(sys.prefix).parent / "src").items() >= ACTIVE.items()


def test_a_program_is_never_taken_from_a_relative_folder(project):
    (project / "git").touch(0o755)
    assert find_program("git", {"PATH": ".::../project"}) is None
    assert find_program("git", {"PATH": f".:{project}"}) == f"{project}/git"


def test_a_folder_is_not_taken_for_a_program(project):
    (project / "git").mkdir()
    assert find_program("git", {"PATH": str(project)}) is None
