import httpx2
import pytest

from clew.providers.errors import ProviderError
from clew.providers.transport.key_helper import KeyHelper
from support.server import error, say

FIRST, SECOND = "first-from-the-helper", "second-from-the-helper"


@pytest.fixture
def connect(server, ask, env, project):
    """A model whose only key comes from a helper, which counts its runs."""
    del env["ANTHROPIC_API_KEY"]
    (project / "key").write_text(f"{FIRST}\r\n")
    server.key = FIRST
    server.allow_rejections("key")

    def connect(command="echo >> runs; cat key", model=None, **choice):
        return ask.connect(model, key_helper=command, cwd=project, **choice)

    return connect


def runs(project):
    return (project / "runs").read_text().count("\n") if (project / "runs").exists() else 0


def test_it_runs_at_the_first_request_and_its_key_is_kept(server, ask, connect, project):
    server.script(say("One."), say("Two."))
    model = connect()
    assert runs(project) == 0
    ask(model), ask(model)
    headers = server.ordinary[-1].headers
    assert (runs(project), headers["x-api-key"], headers["authorization"]) == (1, FIRST, f"Bearer {FIRST}")


@pytest.mark.parametrize(
    ("variable", "model"),
    [("ANTHROPIC_API_KEY", None), ("ANTHROPIC_AUTH_TOKEN", None), ("OPENAI_API_KEY", "openai/some-model")],
)
def test_a_variable_beats_it_and_another_vendor_never_gets_it(
    server, ask, connect, env, project, variable, model
):
    server.key = env[variable] = "from-a-variable"
    server.script(say("One."))
    ask(connect(model=model))
    assert runs(project) == 0


@pytest.mark.parametrize(("lifetime", "refusals"), [("", 1), ("0", 0)])
def test_a_refused_or_old_key_is_replaced(server, ask, connect, env, project, lifetime, refusals):
    env["CLAUDE_CODE_API_KEY_HELPER_TTL_MS"] = lifetime
    server.script(say("One."), say("Two."))
    given = []
    ask(model := connect(on_key=given.append))
    (project / "key").write_text(SECOND)
    server.key = SECOND
    ask(model)
    assert (given, len(server.rejected)) == ([FIRST, SECOND], refusals)


def test_an_old_key_serves_while_the_helper_fails(server, ask, connect, env, project):
    env["CLAUDE_CODE_API_KEY_HELPER_TTL_MS"] = "0"
    server.script(say("One."), say("Two."))
    ask(model := connect())
    (project / "key").unlink()
    ask(model)
    server.key = SECOND
    with pytest.raises(ProviderError, match="apiKeyHelper exited with status 1"):
        ask(model)


def test_a_key_that_stays_refused_is_an_error_that_does_not_quote_it(server, ask, connect, project):
    server.script(error(401, f"{FIRST} is revoked"))
    with pytest.raises(ProviderError, match=r"\[key\] is revoked.*apiKeyHelper"):
        ask(connect())
    assert runs(project) == 2


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("cat key; cat key >&2; exit 3", "exited with status 3"),
        ("echo Signed in.; cat key", "more than a key"),
        ("yes $(cat key)", "more than a key"),
        ("true", "printed nothing"),
    ],
)
def test_a_failure_quotes_none_of_its_output(server, ask, connect, capfd, command, said):
    with pytest.raises(ProviderError, match=said) as raised:
        ask(connect(command))
    assert FIRST not in str(raised.value) + str(capfd.readouterr())
    assert server.ordinary == []


def test_a_helper_that_hangs_is_ended(server, ask, env, project):
    flow = KeyHelper("sleep 600", project, env, seconds=0.05).async_auth_flow(
        httpx2.Request("GET", server.url)
    )

    async def begin():
        await anext(flow)

    with pytest.raises(ProviderError, match=r"no key in 0\.05 seconds"):
        ask.run(begin())
