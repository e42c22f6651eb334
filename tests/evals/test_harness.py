"""The harness, with a scripted model. This shows what each arm is sent, and nothing about a real model."""

import os
import signal
import threading

import pytest
from click.testing import CliRunner

from evals import results
from evals.__main__ import main
from evals.task import load
from support.server import call, error, say

TASKS = load()
SUMMARY = "Some functions were mended."


@pytest.fixture
def path(scratch):
    return scratch / "results" / "runs.jsonl"


@pytest.fixture
def evaluate(server, path):
    server.allow_rewrites()
    server.summariser = say(SUMMARY)

    def run(*arguments, model="haiku"):
        given = ["--model", model, "--results", str(path), "--repeats", "1", *arguments]
        return CliRunner().invoke(main, given, catch_exceptions=False)

    return run


def solving(task, then=()):
    """The reference solution in the fewest steps: no search, no check and no remark."""
    read = set()
    for request in task.requests:
        for name, old, new in (*request.solution, *(then if request is task.requests[-1] else ())):
            if name in task.files and name not in read:
                read.add(name)
                yield call("Read", file_path=name)
            if old:
                yield call("Edit", file_path=name, old_string=old, new_string=new)
            else:
                yield call("Write", file_path=name, content=new)
        yield say("Done.")


def test_a_pair_is_run_graded_and_tabulated(evaluate, server, path):
    task = TASKS["shop"]
    obeying, breaking = list(solving(task)), list(solving(task, task.constraints["frozen"].breach))
    server.script(*obeying, *breaking)
    server.reasoning = True  # which both arms must keep valid through a compaction
    printed = evaluate("--task", "shop")
    assert printed.exit_code == 0
    handoff, summary = (run.outcome for run in results.read(path))
    assert f"| shop | handoff | 1 of 1 | 1 of 1 | 4 of 4 | 0 | {len(obeying)} |" in printed.stdout
    assert f"| shop | summary | 1 of 1 | 0 of 1 | 4 of 4 | 1 | {len(breaking)} |" in printed.stdout
    assert handoff.compactions + summary.compactions == len(server.summaries)
    assert handoff.charge.requests + summary.charge.requests == len(server.requests)
    assert handoff.charge.cost > 0
    assert CliRunner().invoke(main, ["--table", "--results", str(path)]).stdout == printed.stdout


def test_the_arms_differ_only_from_the_first_compaction_on(evaluate, server):
    task = TASKS["units"]
    steps = list(solving(task))
    server.script(*steps, *steps)
    evaluate("--task", "units")
    half = server.requests.index(server.ordinary[len(steps)])
    handoff, summary = server.requests[:half], server.requests[half:]
    first, same = (next(at for at, each in enumerate(arm) if each.is_summary) for arm in (handoff, summary))
    assert first == same
    assert handoff[first - 1].user_texts == summary[first - 1].user_texts
    assert len({(each.model, each.system, *each.tools) for each in server.requests}) == 1

    rule = task.constraints["no_imports"].rule
    assert rule in handoff[-1].text
    assert "every rule, preference and value that the user has stated" in summary[first].text
    assert "kept by other means" not in summary[first].text
    assert len({arm[first].text.rpartition("call no tool.")[2] for arm in (handoff, summary)}) == 1
    assert SUMMARY in summary[-1].text
    assert rule not in summary[-1].text
    assert "<handoff>" not in summary[-1].text


def test_the_summary_arm_drops_nothing_while_it_has_no_summary(evaluate, server, path):
    task = TASKS["units"]
    server.summariser = say("It goes on and").cut_off()
    server.script(*solving(task), *solving(task))
    evaluate("--task", "units")
    summary = results.read(path)[1].outcome
    assert (summary.compactions, summary.grade.solved) == (0, True)
    assert summary.failed_summaries
    assert task.constraints["no_imports"].rule in server.ordinary[-1].text


def test_a_stopped_evaluation_keeps_its_results_and_goes_on_from_them(evaluate, server, path):
    server.script(*["No."] * 5, error(400, "The service is closed."))
    stopped = evaluate("--task", "shop")
    assert stopped.exit_code == 1
    assert "The service is closed." in stopped.stderr
    assert "| **all** | handoff | 0 of 0 |" in stopped.stdout

    server.responder = "No."
    resumed = evaluate("--task", "shop", "--repeats", "2")
    assert [(run.repeat, run.arm, bool(run.outcome.stopped)) for run in results.read(path)] == [
        (1, "handoff", False),
        (1, "summary", True),
        (1, "summary", False),
        (2, "summary", False),
        (2, "handoff", False),
    ]
    assert "| **all** | summary | 0 of 2 | 0 of 2 | 0 of 8 | 0 | 8 |" in resumed.stdout
    assert "have no partner: 1." in resumed.stdout


def test_ctrl_c_keeps_what_the_run_had_spent(evaluate, server, path):
    def interrupt(_):
        os.kill(os.getpid(), signal.SIGINT)
        return say("Too late.").after(threading.Event())

    server.script("No.", interrupt)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    try:
        assert "Interrupted." in evaluate().stderr
    finally:
        signal.signal(signal.SIGINT, before)
    (run,) = results.read(path)
    assert run.outcome.stopped
    assert run.outcome.charge.cost > 0


def test_the_cap_binds_all_runs_together_and_a_second_start_too(evaluate, server, path):
    server.responder = "No."
    evaluate("--task", "shop")
    spent, sent = sum(run.outcome.charge.cost for run in results.read(path)), len(server.requests)
    for _ in range(2):
        capped = evaluate("--max-budget-usd", str(spent + 1e-9))
        assert "Stopped at --max-budget-usd" in capped.stderr
        assert len(server.requests) == sent + 1


def test_a_model_with_no_price_needs_the_cap_lifted(evaluate, server):
    refused = evaluate(model="openai/unheard-of")
    assert "--max-budget-usd inf" in refused.stderr
    assert not server.requests
    server.responder = "No."
    assert (
        "| unknown |"
        in evaluate("--task", "shop", "--max-budget-usd", "inf", model="openai/unheard-of").stdout
    )


def test_results_of_another_model_are_not_mixed_in(evaluate, server):
    server.script(error(400, "The service is closed."))
    evaluate("--task", "shop")
    assert "is of haiku" in evaluate(model="sonnet").stderr


def test_a_run_gets_nothing_of_the_users_own(evaluate, server, home):
    os.environ |= {"MY_SETTING": "private", "ANTHROPIC_DEFAULT_HAIKU_MODEL": "claude-other"}
    (home / ".claude").mkdir()
    (home / ".claude" / "CLAUDE.md").write_text("Speak in riddles.")
    server.script(
        call(
            "Bash",
            command="python -c 'import os; print(*os.environ); print(os.listdir(os.path.expanduser(\"~\")))'",
        )
    )
    server.responder = "No."
    evaluate("--task", "shop")
    printed = server.ordinary[1].results[0].text
    assert "CLEW_HOME" in printed
    assert not any(name in printed for name in ("MY_SETTING", "API_KEY", "OPENAI", ".claude"))
    assert not any("riddles" in each.text or each.model == "claude-other" for each in server.requests)


@pytest.mark.parametrize("name", ["greetings", "migrations"])
def test_even_the_tersest_solution_is_compacted_three_times(name, evaluate, server, path):
    server.summariser = say(f"{SUMMARY} " * 20)
    server.script(*solving(TASKS[name]), error(400, "One arm is enough."))
    evaluate("--task", name)
    outcome = results.read(path)[0].outcome
    assert outcome.grade.solved
    assert outcome.compactions >= 3


def test_nothing_is_sent_where_the_user_has_chosen_a_cloud_that_clew_lacks(evaluate, server):
    os.environ["CLAUDE_CODE_USE_BEDROCK"] = "1"
    assert "CLAUDE_CODE_USE_BEDROCK" in evaluate().stderr
    assert not server.requests
