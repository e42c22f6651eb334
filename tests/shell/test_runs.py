"""What a line would run, checked against what bash runs when given a marker program that logs its words."""

import random
import shutil
import subprocess

import pytest

from clew.shell.runs import flatten, runs
from clew.shell.status import stages
from clew.shell.words import UNKNOWN


@pytest.fixture
def bash(scratch, env, project):
    """Runs a line, and gives the arguments of each call to `mark`."""
    log = scratch / "log"
    (scratch / "bin").mkdir()
    marker = scratch / "bin" / "mark"
    marker.write_text(f"#!/bin/sh\nfor a; do s=\"$s$a\x1f\"; done; printf '%s\x1e' \"$s\" >> '{log}'\n")
    marker.chmod(0o755)
    # A garbled line can reach no other program.
    for name in ("bash", "sh", "cat", "env", "find", "nice", "nohup", "timeout", "wc", "xargs"):
        (scratch / "bin" / name).symlink_to(shutil.which(name))

    def run(line):
        log.write_text("")
        variables = env | {"PATH": str(marker.parent)}
        # The captured streams stay open until every background job has ended.
        subprocess.run(["bash", "-c", line], env=variables, cwd=project, input=b"", capture_output=True)
        return [call.split("\x1f")[:-1] for call in log.read_bytes().decode().split("\x1e")[:-1]]

    return run


def marks(line):
    return [[word.text for word in run.words[1:]] for run in flatten(runs(line)) if run.program == "mark"]


def is_certain(line):
    return all(run.program is not None for run in flatten(runs(line)))


NESTINGS = [
    "true && @",
    "false || @",
    "true; @",
    "true\n@",
    "true | @",
    "@ &",
    "! @",
    "( @ )",
    "{ @; }",
    "if true; then @; fi",
    "if false; then true; elif @; then true; fi",
    "if false; then true; else @; fi",
    "for x in 1; do @; done",
    "for x in $(@); do true; done",
    "for ((i = 0; i < 1; i++)); do @; done",
    "while @; do break; done",
    "case a in b) true;; a) @;; esac",
    "case $(@) in *) true;; esac",
    "f() { @; }; f",
    "echo $(@)",
    'echo "a $(@) b"',
    "echo `@`",
    "echo `echo \\`@\\``",
    "echo ${x:-$(@)}",
    "echo ${x:-`@`}",
    'echo "${PWD#$(@)}"',
    "echo $((1 + $(@ | wc -l)))",
    "cat <(@)",
    "x=$(@)",
    "x=(a $(@))",
    "x=$(@) true",
    "export x=$(@)",
    "true > $(@; echo /dev/null)",
    'cat <<< "$(@)"',
    "cat <<E\n$(@)\nE",
    "cat <<E\n  $(@)\nE",
    "cat <<E\n'`@`'\nE",
    "cat <<-E\n\t$(@)\n\tE",
    "cat <<E | @\nbody\nE",
    "cat <<E && @\nbody\nE",
    "cat <<'E'\nbody\nE\n@",
    "cat - <<'E' 2>&1 | @\nbody\nE",
    "cat <<E; @\n  E\nEE\n\\x\nE",
    "cat <<E\n$(echo $(@))\nE",
    "echo a$/b; @",
    "echo '<<E'\n@\nE",
    'echo "$(cat <<\'E\'\nE)"; @; echo "\nE\n)"',
    "[ -n a ] && @",
    "[[ -z $(@) ]]",
    "true | true | true\n@ 2>&1",
    "true\n\\@",
    "true # comment\n@",
    "A=1 @",
    ">/dev/null @",
    "time @",
    "time ( @ )",
    "timeout -s KILL 5 @",
    "timeout --sig KILL 5 @",
    "nice -n 1 nohup @",
    "command @",
    "builtin eval @",
    "exec @",
    "env -u B A=1 @",
    "env -S '@'",
    "env a.b=1 @",
    "bash -c '@'",
    "bash -eo pipefail -c '@'",
    "sh <<E\n@\nE",
    "bash <<< '@'",
    'eval "@"',
    "trap '@' EXIT",
    "echo 1 | xargs -I % @",
    "find . -maxdepth 0 -exec @ \\;",
]


@pytest.mark.parametrize("nesting", NESTINGS)
def test_a_nested_command_is_found(bash, nesting):
    line = nesting.replace("@", "mark a b")
    assert bash(line) == [["a", "b"]]
    assert marks(line) == [["a", "b"]]
    assert is_certain(line)


@pytest.mark.parametrize(
    "line",
    [
        "m\"ar\"k 'a b' c\\ d",
        "ma\\\nrk a\\\nb \\\n c",
        r"$'\x6dark' $'a\tb\101\'' $'\q'",
        r"""mark "a\b\$\"\\" "a"\b '' "$ b" x$ a#b""",
        "mar{k,k} b{c,d{e,f}} {1..3} '{g,h}' \\{i,j} {} {k}",
        "mark a >/dev/null b 2>&1 c 2 >/dev/null",
        "mark é '日本 語' a == b",
        "mark \"$(cat <<'EOF'\nit's (a) `b` $(c)\n\nd\nEOF\n)\"",
        "mark a <<E b\nbody\nE",
        "mark - <<E\nbody\nE",
        "mark -d \\  \\ a",
    ],
)
def test_words_are_unquoted_as_bash_does(bash, line):
    assert marks(line) == bash(line) != []


@pytest.mark.parametrize(
    "line",
    [
        "echo 'mark a'",
        "echo '$(mark a)'",
        'echo "\\$(mark a)"',
        "# mark a",
        "cat <<'E'\n$(mark a)\nE",
        "command -v mark",
    ],
)
def test_quoted_text_runs_nothing(bash, line):
    assert marks(line) == bash(line) == []
    assert is_certain(line)


@pytest.mark.parametrize(
    "line",
    [
        "x=mark; $x a",
        "$(echo mark) a",
        "{mark,a}",
        "x='mark a'; eval \"$x\"",
        "echo mark a | sh",
        "source <(echo mark a)",
        "x='5 mark'; timeout $x a",
        "echo mark a | xargs env",
        "time { mark a; }",
        "# <<E\nmark a\nE",
        "cat <<E $(true\nmark a\nE\n)",
        "x='y[$(mark a)]'; echo $((x))",
        "printf -v 'y[$(mark a)]' 1",
        "x='$(mark a)'; echo ${x@P}",
        "echo a\r#; mark a",
        "cat <<E\nE\\\n\nmark a\nE",
        'echo "$\\\n(mark a)"',
    ],
)
def test_what_cannot_be_known_is_said_to_be_so(bash, line):
    assert ["a"] in bash(line)
    assert not is_certain(line)


def test_commands_that_some_versions_of_bash_would_join_are_unknown():
    assert not is_certain("echo $(cat <<E\nbody\nE\nmark; a)")


def test_an_expansion_is_unknown_but_its_command_is_not():
    assert marks('mark "a$x" $(true)') == [[f"a{UNKNOWN}", UNKNOWN]]
    assert runs('"$VENV/bin/pytest" -q')[0].program == "pytest"


@pytest.mark.parametrize(
    ("line", "folders"),
    [
        ("cd a && cd b && mark", {"a/b"}),
        ("cd a; mark", {"a", ""}),
        ("cd a || exit; mark", {"a"}),
        ("(cd a); cd b | true; mark", {""}),
        ("builtin cd a && mark", {"a"}),
        ("env -C a mark", {"a"}),
        ("while true; do mark; cd ..; done", {"", UNKNOWN}),
    ],
)
def test_a_command_knows_where_it_may_run(line, folders):
    [run] = [run for run in flatten(runs(line)) if run.program == "mark"]
    assert {"/".join(word.text for word in route) for route in run.routes} == folders


@pytest.mark.parametrize(
    "line", ["$(" * 500 + "a" + ")" * 500, "env " * 500 + "a", "( " * 2000 + "a" + " )" * 2000]
)
def test_endless_nesting_is_unknown_rather_than_an_error(line):
    assert not is_certain(line)


def test_no_garbled_line_runs_a_command_that_was_missed(bash):
    generator = random.Random(7)
    noise = [*"\\'\"`$(){}#;&|<! \n\t", "\\\n", "$(", "${", "<<", "2>&1", "E\n"]
    harmless = [
        each for each in NESTINGS if not each.startswith(("while", "for ((", "f()", "find", "true >", ">"))
    ]
    compared = 0
    for _ in range(600):
        line = "@"
        for _ in range(generator.randint(1, 2)):
            line = generator.choice(harmless).replace("@", line)
        line = line.replace("@", "mark a")
        for _ in range(generator.randint(0, 2)):
            at = generator.randint(0, len(line))
            line = line[:at] + generator.choice(noise) + line[at:]
        stages(line, 0, [0])
        if is_certain(line) and UNKNOWN not in "".join(map("".join, found := marks(line))):
            compared += 1
            assert all(call in found for call in bash(line)), line
    assert compared > 200
