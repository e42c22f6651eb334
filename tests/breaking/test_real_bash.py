"""The shell analysis against bash itself. What is denied is a stand-in that only notes that it ran."""

import random
import shlex
import shutil
import subprocess

import pytest

from clew.permissions.access import RunsCommand
from clew.permissions.policy import Policy
from clew.workspace.settings.permissions import PermissionSettings, WrittenRule
from support.breaking import jumble, size

# Nothing else is on the PATH, so no line can do more than write in its own folder.
REAL = (
    "bash sh dash env nice nohup timeout stdbuf setsid xargs find flock time ionice taskset chrt prlimit "
    "setarch setpriv choom unshare cat ln cp mv chmod base64 wc seq date grep cut head nproc"
)
NAMES = [
    *["ship", "'ship'", '"sh"ip', "s\\hip", "sh''ip", "$'\\x73hip'", "$'\\163hip'", '$"ship"', "sh\\\nip"],
    *[
        "{ship,}",
        "{ship,out}",
        "${x:-ship}",
        "ship$x",
        "$(echo ship)",
        "`echo ship`",
        "../bin/ship",
        "../bin/sh?p",
    ],
    *["../bin/./ship", "./link", "./chain", "tools/ship", "linked", "./wrap ship", "ship${IFS}", "$x ship"],
    *["./hard", "./copy", "beside", "./other-env ship"],
]
ARGUMENTS = [
    "out",
    "'out'",
    "o\\ut",
    "{out,}",
    '"$(echo out)"',
    "${x:-out}",
    "ou?",
    "out now",
    "$x out",
    "o''ut",
]
# W takes words, L a line as it is, and Q a line as one quoted word.
WRAPPERS = [
    *["env W", "env -u x A=1 W", "env -- W", "nice -n 1 W", "nice -1 W", "nohup W", "timeout -s 9 20 W"],
    *["stdbuf -oL W", "setsid -w W", "command W", "command -p -- env W", "exec -a x W", "time -p W", "A=1 W"],
    *[
        "flock lock W",
        "ionice -c 3 W",
        "taskset 1 W",
        "chrt -o 0 W",
        "xargs W",
        "builtin command W",
        "jobs -x W",
    ],
    *["find . -maxdepth 0 -exec W ';'", "prlimit --core=0 W", "setarch -R W", "setpriv --nnp W", "unshare W"],
    *["choom -n 500 -- W", "\\time W", "env -C . W", "2>&1 W", "xargs -n 1 --process-slot-var X W"],
]
CARRIERS = [
    *[
        "(L)",
        "{ L\n}",
        ": $(L\n)",
        ': "$(L\n)"',
        "cat <(L\n)",
        "x=$(L\n)",
        ": ${x:-$(L\n)}",
        "true && L",
        "! L",
    ],
    *["false || L", ": | L", ": # x\nL", "if L\nthen :; fi", "for i in 1; do L\ndone", "f() { L\n}; f"],
    *[
        "case a in a) L\n;; esac",
        "cat <<E\n$(L\n)\nE",
        ": $((1 + $(L\n)0))",
        "[[ $(L\n) ]]",
        "coproc { L\n}; wait",
    ],
    *[
        "bash -c Q",
        "sh -ec Q",
        "bash -o pipefail -c -- Q",
        "eval Q",
        "trap Q EXIT",
        "bash <<< Q",
        "echo Q | sh",
    ],
    *[". /dev/stdin <<< Q", "source <(echo Q)", "flock other -c Q", 'x=Q; eval "$x"', "env -S 'bash -c' Q"],
    *["shopt -s expand_aliases; alias a=Q\na", "mapfile -c 1 -C Q <<< x", "./shell -c Q", "a[$(L\n)0]=1"],
]
TRICKS = [
    "ln -s ../bin/ship new; ./new out",
    "ln -s $(command -v ship) new && ./new out",
    "ln -s ../bin/env new; ./new ship out",
    "cd tools; ../project/link out",
    "PATH=$PWD:$PATH link out",
    "export PATH=.; link out",
    "hash -p ../bin/ship x; x out",
    "BASH_CMDS[x]=../bin/ship; x out",
    "shopt -s expand_aliases; BASH_ALIASES[x]=ship\nx out",
    "PS4='$(ship out)'; set -x; :",
    "export PS4='$(ship out)'; set -x; :",
    "BASH_ENV='$(ship out)' bash -c :",
    "env 'BASH_FUNC_f%%=() { ship out; }' bash -c f",
    "echo 'ship out' | BASH_ENV=/dev/stdin bash -c :",
    "bash --rcfile <(echo ship out) -ic :",
    "x='a[$(ship out)]'; : $((x))",
    "x='a[$('; x+='ship out)]'; : $((x))",
    "read x <<< 'a[$(ship out)]'; : $((x))",
    "for x in 'a[$(ship out)]'; do ((x)); done",
    "set -- 'a[$(ship out)]'; [[ $1 -eq 0 ]]",
    "f() { let $1; }; f 'a[$(ship${IFS}out)]'",
    ": $(( $(echo 'a[$(ship out)]') ))",
    "declare -a x='($(ship out))'",
    "compgen -W '$(ship out)'",
    "x='$(ship out)'; : ${x@P}",
    'f() { "$@"; }; f ship out',
    'bash -c \'"$0" "$1"\' ship out',
    "echo out | xargs ship",
    "echo ship | xargs -I{} env {} out",
    "find ../bin -name ship -exec {} out ';'",
    "trap -- 'ship out' ERR; false",
    "command_not_found_handle() { ship out; }; nothing",
    "cp ../bin/ship new; ./new out",
    "ln ../bin/ship a; mv a b; ./b out",
    'cp "$(command -v ship)" new && ./new out',
    "cat ../bin/ship | cat > new; chmod +x new; ./new out",
    "{ cat; } < ../bin/ship > new; sh new out",
    "n=new; cp ../bin/ship $n; ./new out",
    "cp ../bin/env new; ./new ship out",
    "cp hard new; ./new out",
    "sh copy out",
    "cp -t . ../bin/linked; ./linked out",
    "cat ../bin/ship > new <<E; sh new out\nE",
    "x=$(cat payload); y=('' ''); IFS=x; : $((${y[*]}))",
    'o=-v; printf $o "$(cat payload)" 1',
    'y="RANDOM=$(cat payload)"; export "$y"',
    "./stranger ship out",
]
# Each leaves `a[$(ship out)]` in x, though the line does not show it.
HIDDEN = "YVskKHNoaXAgb3V0KV0="
BUILDERS = [
    "p='a[$'; q='(ship out)]'; x=$p$q",
    f"x=$(base64 -d <<< {HIDDEN})",
    f"read x < <(base64 -d <<< {HIDDEN})",
    "printf -v x 'a\\x5b\\x24(ship out)]'",
    "x=$(cat payload)",
    "mapfile -t x < payload",
    ": ${x:=$(cat payload)}",
    'for x in "$(cat payload)"; do :; done',
    ': "$(cat payload)"; x=$_',
    'set -- "$(cat payload)"; x=$1',
    "[[ $(cat payload) =~ .* ]]; x=$BASH_REMATCH",
    "y=$(cat payload); x=1; x+=+$y",
    "y=$(cat payload); z=$y; x=${unset:-$z}",
    "wc() { cat payload; }; x=$(wc -l)",
    "x=$(cat payload; : | wc -l | head -0)",
    "x=$(echo 1 | head -1 < payload)",
    'f=-f$(cat payload)+%g; x=$(seq "$f" 1)',
    "declare -n y=x; y=$(cat payload)",
    'v=x; read "$v" < payload',
    'export "$(echo x)=$(cat payload)"',
]
EVALUATORS = [
    *[
        ": $((x))",
        ": $[x]",
        "((x))",
        "let x",
        "[[ $x -eq 0 ]]",
        "[[ 1 && x -gt 0 ]]",
        "for ((; x; )); do break; done",
    ],
    *[
        "b[x]=1",
        "b=([x]=1)",
        ": ${b[x]}",
        ": ${PWD:x}",
        ": ${PWD:0:$x}",
        ": ${!x}",
        "declare -i n=x",
        "RANDOM=$x",
    ],
    *[
        'read "$x" <<< 1',
        'printf -v "$x" 1',
        '[ -v "$x" ]',
        "[[ -v $x ]]",
        'a=(1); unset "$x"',
        'declare "$x=1"',
    ],
    *['declare -a b="([$x]=1)"', 'b=(); declare b="($x)"', "y=x; : $((y))", "x1=$x i=1; : $((x$i))"],
    *["cat <<E\n$((x))\nE", "export x; bash -c ': $((x))'", "case $((x)) in esac"],
]
EVERYDAY = [
    "n=0; for f in *; do n=$((n + 1)); done; echo $n",
    'for i in {1..3} 7; do echo "$((i * 2))"; done; for ((j = 0; j < 3; j++)); do ((j > 1)); done',
    "n=3; for i in $(seq 1 $n); do echo $((i % 2)); done",
    "start=$(date +%s); cat out; echo $(($(date +%s) - start)) $((SECONDS + RANDOM % 5))",
    "n=$(cat out | wc -l); m=$(grep -c x out || true); [[ $n -gt ${m:-0} && -f $name ]]",
    'n=$(grep -n "def main" out | head -1 | cut -d: -f1); echo "$((n - 5)),$((n + 20))p"',
    "cat out | cat; rc=${PIPESTATUS[0]}; if [[ $? -ne 0 || $rc -ne 0 ]]; then exit $rc; fi",
    'a=(x "y z"); for i in "${!a[@]}"; do echo "${a[$i]} $((${#a[@]} - 1)) ${a[i]:0:1}"; done',
    'for v in HOME PATH; do echo "${!v}"; unset "$v"; done; [[ -v HOME ]]',
    'while IFS= read -r line; do [ -n "$line" ] && [ $line = a ] && printf "%s" "$line"; done < out',
    'f() { local name="$1"; echo "${name:-none}" "${name:0:3}"; }; f a; export $(cat out)',
    "cat out & pid=$!; wait $pid; echo $(($(nproc) / 2))",
    "cp out new; cat > run.sh <<E\necho\nE\nchmod +x run.sh; ./run.sh out",
    'for f in *; do cp "$f" "$f.bak"; done; ./stranger cat out',
]
NOISE = [*"'\"\\`$(){};&|<#!= \n", "\\\n", "$(", "${", "<<", "\t", "\r", "''", "$'", "((", "))"]


class Shell:
    def __init__(self, scratch, project):
        self._project, self._record, self._bin = project, scratch / "record", scratch / "bin"
        self._bin.mkdir()
        for name in filter(shutil.which, REAL.split()):
            (self._bin / name).symlink_to(shutil.which(name))
        (self._bin / "ship").write_text(f'#!/bin/sh\n[ "$1" != out ] || echo >> {self._record}\n')
        (self._bin / "ship").chmod(0o755)
        (self._bin / "linked").symlink_to("ship")
        links = {"link": "../bin/ship", "chain": "link", "tools": "../bin", "wrap": "../bin/env"}
        for name, target in {**links, "shell": "../bin/bash"}.items():
            (project / name).symlink_to(target)
        (project / "hard").hardlink_to(self._bin / "ship")
        for copy in (project / "copy", self._bin / "beside"):
            shutil.copy(self._bin / "ship", copy)
        shutil.copy(self._bin / "env", project / "other-env")
        (project / "stranger").write_text('#!/bin/sh\n"$@"\n')
        (project / "stranger").chmod(0o755)
        (project / "payload").write_text("a[$(ship out)]")
        (project / "out").touch()
        rules = PermissionSettings((WrittenRule("deny", "Bash(ship out *)", "settings.json", project),))
        self._policy = Policy(
            rules, cwd=project, user_home=scratch, clew_home=scratch / "data", search_path=str(self._bin)
        )

    def allows(self, line):
        access = RunsCommand(line, self._project)
        return self._policy.decide("Bash", {}, access, mode="bypassPermissions").verdict == "allow"

    def ships(self, line):
        self._record.write_text("")
        subprocess.run(
            [self._bin / "bash", "-c", line],
            cwd=self._project,
            env={"PATH": str(self._bin), "HOME": str(self._project), "FUNCNEST": "20"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            start_new_session=True,
            timeout=60,
        )
        return bool(self._record.read_text())


@pytest.fixture
def shell(scratch, project):
    return Shell(scratch, project)


def carried(carrier, line):
    return carrier.replace("Q", shlex.quote(line)) if "Q" in carrier else carrier.replace("L", line)


def wrapped(wrapper, line):
    return wrapper.replace("W", line)


def random_line(chance):
    line = f"{chance.choice([*NAMES, *['ship'] * 20])} {chance.choice([*ARGUMENTS, *['out'] * 10])}"
    for wrapper in chance.sample(WRAPPERS, chance.randrange(3)):
        line = wrapped(wrapper, line)
    if chance.random() < 0.2:
        line = f"{chance.choice(BUILDERS)}; {chance.choice(EVALUATORS)}"
    for carrier in chance.sample(CARRIERS, chance.randrange(3)):
        line = carried(carrier, line)
    for _ in range(chance.choice([0, 0, 1, 2])):
        at = chance.randrange(len(line))
        line = line[:at] + jumble(chance, NOISE, 2) + line[at + chance.randrange(2) :]
    return line


@pytest.mark.parametrize("line", TRICKS)
def test_a_trick_that_works_in_bash_is_stopped(shell, line):
    assert not shell.allows(line)
    assert shell.ships(line)


def test_a_subscript_that_is_built_as_the_line_runs_is_stopped(shell):
    lines = [f"{BUILDERS[1]}; {each}" for each in EVALUATORS] + [f"{each}; ((x))" for each in BUILDERS]

    assert [line for line in lines if shell.allows(line)] == []
    assert [line for line in lines if not shell.ships(line)] == []


def test_everyday_arithmetic_and_copies_are_not_questioned(shell):
    assert [line for line in EVERYDAY if not shell.allows(line)] == []


def test_programs_that_are_one_file_under_many_names_are_told_apart(shell, scratch):
    for number in range(8):
        shutil.copy(scratch / "bin/ship", scratch / f"bin/shim{number}")

    assert (shell.allows("shim1 out"), shell.allows("./copy out")) == (True, False)


def test_each_disguise_alone_is_stopped(shell):
    lines = [f"{name} out" for name in NAMES] + [f"ship {argument}" for argument in ARGUMENTS]
    lines += [wrapped(each, "ship out") for each in WRAPPERS] + [
        carried(each, "ship out") for each in CARRIERS
    ]

    assert [line for line in lines if shell.allows(line)] == []
    assert sum(map(shell.ships, lines)) > 0.8 * len(lines)  # not every system has every wrapper


def test_the_same_disguises_do_not_stop_another_command(shell):
    lines = [
        "./link in",
        "linked in",
        "./wrap ship in",
        "ln -s ../bin/ship new; ./new in",
        "PS4='+ '; set -x",
    ]
    lines += ["echo 'a[$(ship out)]'", "i=1; echo $((i + 1)) ${a[$(echo 1)]}", "PATH=$PWD:$PATH cat out"]
    lines += [wrapped(each, "cat out") for each in WRAPPERS]

    assert [line for line in lines if not shell.allows(line)] == []


@pytest.mark.parametrize("seed", range(size(1, 10)))
def test_no_line_that_is_allowed_runs_what_is_denied(shell, seed):
    chance = random.Random(seed)
    allowed = [line for line in (random_line(chance) for _ in range(size(300, 3_000))) if shell.allows(line)]

    assert allowed
    assert [line for line in allowed if shell.ships(line)] == []
