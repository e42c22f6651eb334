"""The checks behind `clew doctor`."""

import asyncio

from clew import Options
from clew.agent.checkup import check_up
from support.hooks import configure, on
from support.sessions import commit_all, write


def test_from_a_subfolder_a_hooks_script_is_looked_for_where_the_hook_would(server, home, project, env):
    configure(home, Stop=on('"$CLAUDE_PROJECT_DIR"/check.sh'))
    write(project, {"check.sh": "true", "lib/a.py": ""})
    (project / "check.sh").chmod(0o755)
    commit_all(project)

    async def findings():
        return [each async for each in check_up(Options(project / "lib", env))]

    assert [each.verdict for each in asyncio.run(findings()) if each.subject == "hooks"] == ["ok"]
