"""`clew acp`, with the lines written out: what the SDK's client would never send."""

import json
import os
import subprocess

from support.server import call


class Wire:
    def __init__(self, clew, **options):
        self.process = clew.start("acp", stdin=subprocess.PIPE, **options)

    def write(self, *lines):
        text = "".join(f"{one if isinstance(one, str) else json.dumps(one)}\n" for one in lines)
        print(text, end="", file=self.process.stdin, flush=True)

    def next(self, method=None):
        """The next response, or else the next message with this method."""
        return next(one for one in map(json.loads, self.process.stdout) if one.get("method") == method)

    def ask(self, method, **params):
        self.write(request(method, **params))
        return self.next()


def request(method, **params):
    return {"jsonrpc": "2.0", "id": 7, "method": method, "params": params}


def notification(method, **params):
    return {"jsonrpc": "2.0", "method": method, "params": params}


def test_each_bad_message_gets_the_protocols_error_and_the_connection_goes_on(clew, project):
    keys = ["ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "OPENAI_API_KEY", "OPENAI_BASE_URL"]
    wire, cwd = Wire(clew, env=dict.fromkeys(keys)), str(project)
    assert wire.ask("session/new", cwd=cwd)["error"]["code"] == -32600
    assert wire.ask("initialize", protocolVersion=99)["result"]["protocolVersion"] == 1

    wire.write(
        notification("_example.com/opened"), notification("session/cancel"), "", {"id": 1, "result": 1}
    )
    for line, id, code in [
        ("{not json", None, -32700),
        ('{"id": 07, "method": "session/list"}', None, -32700),
        ("[" * 100_000, None, -32700),
        (request("session/prompt", text="x" * (33 << 20)), 7, -32700),
        ("[]", None, -32600),
        ({"id": "a"}, "a", -32600),
        (request("_example.com/buffers"), 7, -32601),
        (request("session/prompt", sessionId="s", prompt=[{"type": "video"}]), 7, -32602),
        (request("session/list", cursor="2"), 7, -32602),
        (request("session/new", cwd=cwd, systemPrompt={"mode": "prepend", "content": []}), 7, -32602),
        (request("session/new", cwd=cwd, configOptions=[{"configId": "a", "value": "b"}] * 2), 7, -32602),
    ]:
        wire.write(line)
        answer = wire.next()
        assert (answer["id"], answer["error"]["code"]) == (id, code), answer

    for method in ("session/prompt", "session/load", "session/resume"):
        error = wire.ask(method, sessionId="gone", cwd=cwd, prompt=[])["error"]
        assert (error["code"], error["data"]) == (-32002, {"sessionId": "gone"})
    assert [wire.ask(f"session/{verb}", sessionId="gone")["result"] for verb in ("close", "delete")] == [
        {},
        {},
    ]
    error = wire.ask("session/new", cwd=cwd)["error"]
    assert (error["code"], "ANTHROPIC_API_KEY" in error["message"]) == (-32000, True)
    assert (wire.process.communicate(), wire.process.returncode) == (("", ""), 0)


def test_a_turn_is_cancelled_in_either_way_and_only_an_offered_button_approves(server, clew, project):
    server.responder = call("Bash", command="touch made")
    wire = Wire(clew)
    wire.ask("initialize", protocolVersion=1)
    session = wire.ask("session/new", cwd=str(project))["result"]["sessionId"]
    prompt = request("session/prompt", sessionId=session, prompt=[{"type": "text", "text": "Half a \ud83d."}])

    wire.write(prompt, notification("session/cancel", sessionId=session))
    assert wire.next()["result"] == {"stopReason": "cancelled"}

    wire.write(prompt)
    question = wire.next("session/request_permission")
    wire.write(notification("$/cancel_request", requestId=7))
    assert wire.next("$/cancel_request")["params"] == {"requestId": question["id"]}
    assert wire.next()["result"] == {"stopReason": "cancelled"}

    wire.write(prompt)
    question = wire.next("session/request_permission")
    wire.write(prompt | {"id": 8}, {"id": question["id"], "result": {"outcome": {"outcome": "cancelled"}}})
    assert wire.next() == {"jsonrpc": "2.0", "id": 7, "result": {"stopReason": "cancelled"}}
    wire.next("session/request_permission")  # the follow-up goes on
    wire.write(notification("session/cancel", sessionId=session))
    assert wire.next()["id"] == 8

    for answer in (
        {"result": {"outcome": {"outcome": "novel", "optionId": "once"}}},
        {"result": None},
        {"error": {"code": -32603, "message": "No window"}},
        {"error": "once"},
    ):
        wire.write(prompt)
        wire.write({"jsonrpc": "2.0", "id": wire.next("session/request_permission")["id"], **answer})
        assert wire.next()["result"] == {"stopReason": "end_turn"}
    assert not (project / "made").exists()


def test_it_imports_nothing_heavy_and_in_a_terminal_says_that_an_editor_must_start_it(clew):
    keyboard, terminal = os.openpty()
    run = clew("acp", stdin=terminal, env={"PYTHONPROFILEIMPORTTIME": "1"})
    os.close(keyboard)
    os.close(terminal)

    assert (run.returncode, run.stdout, "Have the editor start it" in run.stderr) == (1, "", True)
    loaded = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert loaded & {"clew.acp.server", "pydantic", "rich", "prompt_toolkit"} == {"clew.acp.server"}
