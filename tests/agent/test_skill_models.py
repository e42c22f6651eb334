"""A skill's `model` and `effort`. The server refuses any request that breaks the cache without a rewrite."""

import asyncio

import pytest

from clew import Agent, Options
from clew.engine.progress import Note
from support.server import call
from support.sessions import logged, prose, use_window, write


@pytest.fixture
def converse(home, project, env):
    """With a skill `quick` that has this frontmatter. Gives the notes, and the model that is left in use."""

    def run(frontmatter, *messages, **options):
        write(home, {".claude/skills/quick/SKILL.md": f"---\n{frontmatter}\n---\nBe quick."})
        heard = []

        async def main():
            async with Agent(Options(project, env, **options), heard.append) as agent:
                for message in messages:
                    assert (await agent.send(message)).ending == "completed"
                return agent.model.capacity.model

        model = asyncio.run(main())
        return " ".join(each.text for each in heard if isinstance(each, Note)), model

    return run


def families(server):
    return [request.model.split("-")[1] for request in server.ordinary]


def test_its_model_holds_for_the_rest_of_the_turn_and_not_for_a_resume(server, env, converse):
    server.reasoning = True
    server.script(call("Skill", skill="quick"), call("Glob", pattern="a"), "One.", "Two.", "Three.", "Four.")

    notes, left = converse("model: haiku", "Work.", model="opus", interactive=True)
    converse("model: haiku", "More.", "/quick", continue_latest=True)
    converse("model: haiku", "Again.", continue_latest=True)

    assert families(server) == ["opus", "haiku", "haiku", "opus", "haiku", "opus"]
    assert ("uses haiku until this turn ends" in notes, "opus" in left) == (True, True)
    assert [event["kind"] for event in logged(env, "rewrite")] == ["start", *["refresh"] * 4]


def test_its_effort_holds_for_the_turn_and_rewrites_nothing(server, env, converse):
    server.responder = "Done."

    converse("effort: low", "One.", "/quick", "Three.")

    assert [each.body.get("output_config") for each in server.requests] == [None, {"effort": "low"}, None]
    assert [event["kind"] for event in logged(env, "rewrite")] == ["start"]


def test_an_alias_never_takes_the_conversation_to_another_provider(server, env, converse):
    use_window(server, env, 32_000, "chat")
    server.script("Done.")

    notes, _ = converse("model: haiku", "/quick")

    assert ("another provider's" in notes, "haiku" in server.requests[0].model) == (True, False)


def test_a_conversation_is_not_compacted_to_suit_a_skills_model(server, env, converse):
    env["ANTHROPIC_DEFAULT_HAIKU_MODEL"] = "claude-haiku-4-5"
    server.window = 1_000_000
    server.script("Read.", "Done.")

    notes, _ = converse("model: haiku", prose(190_000), "/quick", model="opus[1m]")

    assert ("would have to be compacted" in notes, families(server)) == (True, ["opus", "opus"])
