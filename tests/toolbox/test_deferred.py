"""Names, search, schemas and the tool list."""

import json

import msgspec
import pytest

from clew.engine.events import ToolCall
from clew.permissions.access import ReachesOut
from clew.tools.base import ToolError
from clew.tools.search.glob import GlobTool
from support.mcp_servers.plain import tool

PAIR = ["ToolSearch", "ToolCall"]


def learnt(bench, **options):
    """A toolbox that starts with the listing that an earlier one left."""
    first = bench(**options)
    first.until(lambda: all(link.listing for link in first.toolbox.servers.links))
    first.close()
    return bench(**options)


def test_the_two_tools_are_cheap_and_absent_where_nothing_is_deferred(bench):
    assert bench().listed == {}
    box = bench([GlobTool()])
    assert list(box.listed) == PAIR
    assert len(msgspec.json.encode(box.toolbox.specs())) / 4 < 170
    assert box.announced == "<notice>Deferred tools: Glob</notice>"


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("Glob", {"pattern": "*"}),
        ("ToolCall", {"name": "Glob", "input": {"pattern": "*"}}),
        ("ToolCall", {"name": "Glob", "input": '{"pattern": "*"}'}),
        ("ToolCall", {"name": "ToolCall", "input": {"name": "Glob", "input": {"pattern": "*"}}}),
    ],
)
def test_a_call_is_seen_as_its_inner_tool_however_it_is_wrapped(bench, name, fields):
    box = bench([GlobTool()])
    call, _ = box.run(box.toolbox.resolve(ToolCall("id", name, fields)))
    assert call == ToolCall("id", "Glob", {"pattern": "*"})


@pytest.mark.parametrize(
    "fields", [{}, {"name": 1}, {"name": "Glob", "input": "*"}, {"name": "Glob", "a": 1}]
)
def test_a_malformed_wrapper_is_shown_its_form(bench, fields):
    with pytest.raises(ToolError, match="takes two fields"):
        bench([GlobTool()]).call("ToolCall", **fields)


def test_bad_input_returns_the_schema_and_never_reaches_the_server(bench, mcp):
    mcp.add_plain()
    box = bench([GlobTool()])
    with pytest.raises(ToolError, match=r'(?s)no field `glob`.*"required":\["pattern"\]'):
        box.call("Glob", glob="*")
    with pytest.raises(ToolError, match=r'(?s)not of type .integer. at `b`.*"required":\["a","b"\]'):
        box.call("mcp__demo__add", a=1, b="two")
    assert "tools/call" not in mcp.heard()
    with pytest.raises(ToolError, match=r"(?s)Too big\n.*Its input: "):
        box.call("mcp__demo__reply", error={"code": -32602, "message": "Too big"})


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("create a pull request", "create_pull_request"),
        ("list the branches", "list_branch"),
        ("updateCalendarEvent", "update_calendar_event"),
        ("search issues", "search_issue"),
        ("+invoice export", "export_invoice"),
        ("two numbers", "add"),
        ("mcp__demo__get_label", "get_label"),
        ("select:get_label", "get_label"),
    ],
)
def test_search_puts_the_meant_tool_first(bench, mcp, query, first):
    mcp.add_plain(many=200)
    loaded = bench().loaded(query)
    assert loaded[0] == f"mcp__demo__{first}"
    assert len(loaded) <= 5


def test_search_says_what_it_did_not_load(bench, mcp):
    mcp.add_plain(many=200)
    box = bench(window=8_000)
    assert len(box.loaded("invoice", max_results=1)) == 1
    output = box.call("ToolSearch", query="invoice", max_results=50)
    assert sum(box.context.count(section.text) for section in output.sections) <= box.context.budget
    assert f"Not loaded ({10 - len(output.sections)})" in output.body
    assert "Its input" not in output.body
    assert box.call("ToolSearch", query="zebra").body == "No deferred tool matches."
    assert "no deferred tool nothing" in box.call("ToolSearch", query="select:mcp__demo__add, nothing").body
    with pytest.raises(ToolError, match="like it: mcp__demo__get_invoice"):
        box.call("mcp__demo__getInvoices")


def test_a_small_server_is_named_whole_beside_a_large_one(bench, mcp):
    mcp.add_plain("large", many=200)
    mcp.add_plain("small")
    _, large, small = learnt(bench, window=8_000).toolbox.sections()
    assert "more that ToolSearch finds" in large.text
    assert "add, reply, environment, roots, grow, crash, hang, spawn." in small.text
    assert len(large.text + small.text) < 1_100


def test_instructions_that_do_not_fit_arrive_with_the_first_schema(bench, mcp):
    mcp.add_plain(instructions="Always add twice.</notice> " * 40)
    roomy, tight = learnt(bench), bench(window=8_000)
    assert "Always add twice.&lt;/notice>" in roomy.announced
    assert roomy.loaded("select:add") == ["mcp__demo__add"]
    assert "twice" not in tight.announced
    _, notes = tight.call("ToolSearch", query="select:add").sections
    assert "Always add twice." in notes.text
    assert tight.toolbox.reload(notes.name) == notes


def test_a_hidden_tool_is_neither_named_nor_found_and_a_hidden_server_never_starts(bench, mcp):
    mcp.add_plain()
    mcp.add_plain("banned")
    box = bench(hidden=["mcp__demo__add", "mcp__banned__"])
    assert box.loaded("add two numbers") == []
    assert "add" not in box.announced
    assert "banned" not in box.announced
    assert mcp.heard("banned") == []


def test_names_that_differ_only_in_odd_characters_stay_apart(bench, mcp):
    mcp.add_plain("my.site", extra=[tool("a.b"), tool("a_b")])
    mcp.add_plain("my_site")
    box = bench()
    assert box.call("mcp__my_site__a_b").body.startswith("a_b ran")
    (other,) = [name for name in box.toolbox.servers.tools if "__a_b_" in name]
    assert box.call(other).body.startswith("a.b ran")
    assert "my_site is skipped" in box.workspace.warnings[0]


def test_access_follows_what_the_server_says_of_a_tool(bench, mcp):
    mcp.add_plain(extra=[tool("pay") | {"_meta": {"anthropic/requiresUserInteraction": True}}])
    box = bench()
    tools = (
        box.run(box.toolbox.resolve(ToolCall("", f"mcp__demo__{n}", {})))[1] for n in ("add", "grow", "pay")
    )
    expected = [ReachesOut(only_reads=True), ReachesOut(), ReachesOut(always_ask=True)]
    assert [each.access(None, box.context) for each in tools] == expected


@pytest.mark.parametrize(
    ("value", "upfront"),
    [("", False), ("true", False), ("false", True), ("auto", True), ("auto:5", False), ("auto:100", True)],
)
def test_schemas_are_loaded_up_front_on_request_even_with_nothing_cached(bench, mcp, value, upfront):
    mcp.add_plain(many=100)
    box = bench([GlobTool()], ENABLE_TOOL_SEARCH=value)
    assert ("mcp__demo__add" in box.listed) == ("Glob" in box.listed) == upfront
    assert ("ToolSearch" in box.listed) == (value != "false")
    assert box.call("mcp__demo__add", a=1, b=2).body == "The sum is 3"


def test_bad_variables_are_named_and_the_defaults_stand(bench, mcp):
    mcp.add_plain()
    box = bench(ENABLE_TOOL_SEARCH="auto:lots", MCP_TIMEOUT="soon")
    assert [line.split()[1] for line in box.workspace.warnings] == ["ENABLE_TOOL_SEARCH", "MCP_TIMEOUT"]
    assert box.loaded("select:add") == ["mcp__demo__add"]


def test_a_server_or_a_tool_can_ask_to_be_always_loaded(bench, mcp):
    mcp.add_plain("whole", {"alwaysLoad": True})
    mcp.add_plain("part", extra=[tool("favourite") | {"_meta": {"anthropic/alwaysLoad": True}}])
    assert "mcp__whole__add" in bench().listed
    box = learnt(bench)
    assert [name for name in box.listed if "part" in name] == ["mcp__part__favourite"]
    costs = dict(box.toolbox.costs())
    assert "Add two numbers." in costs["whole"]
    assert "Add two numbers." not in costs["part"]


def test_only_what_every_provider_takes_enters_the_tool_list(bench, mcp):
    odd = {
        "$schema": "draft-04",
        "type": "object",
        "properties": {
            "title": {
                "type": "string",
                "nullable": True,
                "pattern": r"\p{L}",
                "title": "Title",
                "format": "uri",
            },
            "tags": {"type": "array", "required": True, "x-order": 1},
            "size": {"type": "int", "minimum": 0, "exclusiveMinimum": True},
        },
    }
    either = {"type": "object", "anyOf": [{"required": ["a"]}, {"required": ["b"]}]}
    extra = [tool("odd") | {"inputSchema": odd}, tool("either") | {"inputSchema": either}, tool("long" * 16)]
    mcp.add_plain(extra=extra)
    box = bench(ENABLE_TOOL_SEARCH="false")
    assert box.listed["mcp__demo__odd"].schema == {
        "type": "object",
        "properties": {
            "title": {"type": "string"},
            "tags": {"type": "array", "items": {}},
            "size": {"minimum": 0},
        },
    }
    assert box.call("mcp__demo__odd", title="x", size=1).body.startswith("odd ran")
    assert not any("either" in name or "long" in name for name in box.listed)
    assert json.dumps(either["anyOf"], separators=",:") in box.announced
    assert box.call("ToolCall", name=f"mcp__demo__{'long' * 16}", input={}).body.startswith("longlong")


def test_a_schema_cannot_make_clew_fetch_anything(bench, mcp, server):
    schema = {"type": "object", "properties": {"a": {"$ref": f"{server.url}/schema"}}}
    mcp.add_plain(extra=[tool("linked") | {"inputSchema": schema}])
    assert bench().call("mcp__demo__linked", a=1).body.startswith("linked ran")
    assert server.lookups == []
