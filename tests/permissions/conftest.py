"""These tests only ask a policy for its decision: no command in them is ever run."""

import pytest

from clew.permissions.access import EditsPath, ReadsPath, RunsCommand
from clew.permissions.policy import Policy
from clew.workspace.settings.permissions import PermissionSettings, WrittenRule


class Asker:
    def __init__(self, policy, project, mode, allowed):
        self.policy, self.project, self.options = policy, project, {"mode": mode, "allowed": allowed}

    def decide(self, tool, access, **arguments):
        return self.policy.decide(tool, arguments, access, **self.options)

    def command(self, line, cwd="."):
        return self.decide("Bash", RunsCommand(line, self.project / cwd), command=line)

    def bash(self, line, cwd="."):
        return self.command(line, cwd).verdict

    def read(self, path, tool="Read"):
        return self.decide(tool, ReadsPath(self.project / path)).verdict

    def edit(self, path, tool="Edit"):
        return self.decide(tool, EditsPath(self.project / path)).verdict


@pytest.fixture
def clew_home(home):
    return home / "data" / "clew"


@pytest.fixture
def under(project, home, clew_home, scratch):
    """Builds a policy over a small project, which holds a link to a folder outside it."""
    for name in (".env", "a.py", "src/b.py", "sub/c.py", "secrets/key", ".git/config", "../outside/notes"):
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).touch()
    (project / "out").symlink_to(scratch / "outside")

    def build(
        mode="default",
        *,
        allow=(),
        ask=(),
        deny=(),
        allowed=(),
        readable=(),
        writable=(),
        cwd=project,
        **settings,
    ):
        lists = {"allow": allow, "ask": ask, "deny": deny}
        rules = tuple(
            WrittenRule(key, text, "settings.json", project) for key in lists for text in lists[key]
        )
        settings = PermissionSettings(rules, **settings)
        policy = Policy(
            settings, cwd=cwd, user_home=home, clew_home=clew_home, readable=readable, writable=writable
        )
        return Asker(policy, cwd, mode, allowed)

    return build
