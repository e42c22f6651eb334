"""Each of the five promises, broken in a copy of the source, fails the check that is named for it."""

import shutil
import subprocess
import sys

import pytest

from support.breaking import LONG
from support.environment import CHECKOUT

MUTATIONS = {
    "it_fits": (
        "engine/state.py",
        "window=min(capacity.window, self.real_window or capacity.window)",
        "window=self.real_window or 2 * capacity.window",
    ),
    "nothing_is_lost": ("store/files.py", "self.masker.mask(whole)", "self.masker.mask(whole[:-200])"),
    "the_words_stay_the_users": (
        "engine/state.py",
        "Said(event.id, event.text, event",
        "Said(event.id, event.text[:12], event",
    ),
    "evidence_outranks_the_summary": (
        "engine/handoff/ledger_text.py",
        "commands_run(ledger, around, start), 0.8",
        "[], 0.8",
    ),
    "the_cache_holds": ("wire/messages.py", '{"cache_control": control} if cache else {}', "{}"),
}


def mutated(source, check):
    file, old, new = MUTATIONS[check]
    text = (source / "clew" / file).read_text()
    assert text.count(old) == 1, f"{file} has changed: find another way to break {check}"
    return source / "clew" / file, text.replace(old, new)


@pytest.mark.parametrize("check", MUTATIONS)
def test_each_mutation_still_applies(check):
    path, text = mutated(CHECKOUT / "src", check)
    compile(text, path, "exec")


@pytest.mark.skipif(not LONG, reason="make test-long")
@pytest.mark.parametrize("check", MUTATIONS)
def test_a_broken_promise_is_caught(check, env, scratch):
    path, text = mutated(shutil.copytree(CHECKOUT / "src", scratch / "src"), check)
    path.write_text(text)
    promises = [
        sys.executable,
        "-m",
        "pytest",
        "-qx",
        "--tb=short",
        "-pno:cacheprovider",
        "tests/sessions/test_promises.py",
    ]

    run = subprocess.run(
        promises, cwd=CHECKOUT, env=env | {"PYTHONPATH": str(scratch / "src")}, capture_output=True, text=True
    )

    assert run.returncode == 1, run.stdout[-2_000:]
    assert f"in {check}\n" in run.stdout, run.stdout[-2_000:]
