import subprocess

import pytest

from support.command import CLEW


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("clew re", ["recall", "replay"]),
        ("clew -p --output-format str", ["stream-json"]),
        ("clew replay --tr", ["--trigger"]),
        ("clew fix --tools Read Edit --permission-mode pl", ["plan"]),
        ("clew --bare re", []),
    ],
)
def test_bash_completes_subcommands_flags_and_values(env, typed, offered):
    script = f"""
        eval "$("$0" completion bash)"
        COMP_WORDS=({typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _clew_completion "$0"; echo "${{COMPREPLY[@]}}"
    """

    ran = subprocess.run(["bash", "-c", script, CLEW], env=env, capture_output=True, text=True)

    assert ran.stdout.split() == offered, ran.stderr
