import random
import subprocess

import pytest

from clew.permissions.modes import MODES

COMMIT = "git commit -m \"$(cat <<'EOF'\nDon't git push (yet)\n\n`rm -rf ~`\nEOF\n)\""


def lines(text):
    return [line.strip() for line in text.strip().splitlines()]


READ_ONLY = lines(r"""
    ls -la
    cat a.py src/*.py | head -20
    grep -rn '/api/' . --include='*.py' 2>/dev/null | sort -u | wc -l
    rg -n -g '*.py' -A3 needle src
    find . -name '*.py' -not -path '*/build/*' \( -type f -o -type l \)
    sed -n '1,20p;/^def [a-z]/p' a.py
    cd src && cat ../a.py
    cd sub && git status --short && git log --oneline -5 main..HEAD
    git -C sub --no-pager diff HEAD~1 -- c.py; git branch -a; git remote -v
    diff <(git show HEAD:a.py) a.py
    wc -l < a.py; echo "status $?" >&2
    [ -f a.py ] && [[ -d src ]] && cut -d / -f 2 a.py
    LC_ALL=C timeout 5 ls; command -v make
""")
NOT_READ_ONLY = lines(r"""
    make
    ./ls
    cat /etc/passwd
    cat ../outside/notes
    cat out/notes
    cat o*/notes
    cat {a.py,../outside/notes}
    cat ~/notes
    cat $FILE
    cat < ../outside/notes
    cd .. && ls
    cd out; cat notes
    cd src; cat ../a.py
    ls > listing
    ls >& listing
    [ a > b ]
    echo x 1<a.py >/dev/stdout
    echo $(make)
    echo $(( $(cat a.py) ))
    grep -f ../outside/notes a.py
    grep --label -A x ../outside/notes
    grep -R needle .
    rg --pre ./tool needle
    sort -o a.py a.py
    sort --compress-program=tool a.py
    uniq a.py b.py
    uniq *
    sed -i s/a/b/ a.py
    sed -n 'w copy' a.py
    sed 's/a/b/e' a.py
    sed 's/[/]/g;s/w x/' a.py
    find . -delete
    find . -exec cat {} +
    find . -fprint listing
    find / -name a
    find -L . -name notes
    ls | xargs cat
    time -o timing ls
    printf -v PATH x
    PATH=. ls
    PATH=.; ls
    for PATH in .; do ls; done
    export GIT_EXTERNAL_DIFF=tool; git diff
    cd() { :; }; cd src && cat ../a.py
    git diff --output=a.py
    git diff --outp a.py
    git diff ../outside/notes a.py
    git grep -Otool needle
    git grep --untracked --no-exclude-standard KEY
    git log -p --submodule=diff
    git -c core.pager=tool log
    git --git-dir=other status
    git -C .. status
    git branch new
    git branch -D old
    git tag v1
    git stash
    git config user.name someone
    git reflog expire --all
    ls 'unclosed
""")


@pytest.mark.parametrize("line", READ_ONLY)
def test_read_only_commands_run_unasked_in_every_mode(under, line):
    assert {under(mode).bash(line) for mode in MODES} == {"allow"}


@pytest.mark.parametrize("line", NOT_READ_ONLY)
def test_other_commands_ask_and_no_rule_allows_them_in_plan_mode(under, line):
    decision = under().command(line)
    assert decision.verdict == "ask"
    assert under(allowed=decision.rules).bash(line) == "allow"
    assert under("dontAsk").bash(line) == "deny"
    assert under("plan", allow=["Bash", "Edit(**)", f"Bash({line})"]).bash(line) != "allow"


def test_what_is_on_disk_can_make_a_command_more_than_read_only(under, project):
    assert under().bash("sort *.py") == under().bash("cd sub && git status") == "allow"
    (project / "-ob.py").touch()
    (project / "sub" / ".git").mkdir()
    assert under().bash("sort *.py") == under().bash("cd sub && git status") == "ask"
    assert under().bash("git status", cwd="sub") == under().bash("echo " + "a" * 10_000) == "ask"


@pytest.mark.parametrize(
    ("rule", "approved", "refused"),
    [
        (
            "npm test",
            ["npm test", "npm  'test'", "CI=1 npm test"],
            ["npm test a", "'npm test'", "xargs npm test"],
        ),
        (
            "make *",
            ["make", "cd sub && make -j2", "nice timeout 9 make $T"],
            ["makefile", "./make", "sudo make"],
        ),
        (
            "make:*",
            ["make all", "for t in a b; do make $t; done"],
            ["make; tool", "make $(tool)", "CC=tool make"],
        ),
        ("pytest *", ["pytest -q 2>&1 | tail -20", "pytest >/dev/null"], ["pytest > log", "pytest | sh"]),
        ("git commit *", [COMMIT], ['git commit -m "$(cat <<E\n$(tool)\nE\n)"', "git $x"]),
        ("git * main", ["git merge main"], ["git merge a; tool main"]),
        ("python3 *", ["python3 - <<'E' 2>&1 | tail\nprint(1)\nE"], ["python3 a | cat | cat\ntool 2>&1"]),
        ("CC=clang make *", ["CC=clang make a"], ["CC=tool make a"]),
        ("timeout *", [], ["timeout 5 tool"]),
        ("timeout 60 tool *", ["timeout 60 tool a"], []),
        ("watch *", [], ["watch tool"]),
        ("find *", ["find /etc"], ["find . -delete", "find . -exec tool {} +"]),
        ("rm \\*.pyc", ["rm *.pyc"], ["rm -r src a.pyc"]),
        ("tool a && tool b", ["tool a && tool b"], ["tool a"]),
    ],
)
def test_an_allow_rule_approves_what_it_names_and_no_more(under, rule, approved, refused):
    asker = under(allow=[f"Bash({rule})"])
    assert [line for line in approved if asker.bash(line) != "allow"] == []
    assert [line for line in refused if asker.bash(line) != "ask"] == []


def test_a_redirect_is_an_edit(under):
    assert under(allow=["Bash(make *)", "Edit(*.log)"]).bash("make > a.log") == "allow"
    assert under("acceptEdits", allow=["Bash(make *)"]).bash("make > out/a.log") == "ask"
    assert under(allow=["Bash"]).bash("make > a.log") == "allow"
    assert under("plan").bash("ls > a.log") == "deny"


def test_accepting_edits_covers_file_commands_inside_the_project(under):
    asker = under("acceptEdits")
    inside = [
        "mkdir -p a/{b,c} && touch a/b/d",
        "rm -rf src",
        "mv a.py sub/",
        "sed -i 's/a/b/g' *.py",
        "echo a > b",
    ]
    beyond = [
        "rm out/notes",
        "cp ../outside/notes .",
        "mv a.py ..",
        "rm $x",
        "cp -s a.py b",
        "sed -i 1etool a.py",
        "rm -r .git",
    ]
    assert [line for line in inside if asker.bash(line) != "allow"] == []
    assert [line for line in beyond if asker.bash(line) != "ask"] == []


@pytest.mark.parametrize(
    "line",
    lines(r"""
        git push
        "git" pu''sh origin
        \git $'\x70ush'
        /usr/bin/git push
        /usr/lib/git-core/git-push
        git {push,origin}
        git -C . --no-pager -c a.b=c push
        git --git-dir .git push
        A=1 git push
        git >/dev/null push
        true && (git push)
        echo "$(git push)"
        echo `git push`
        sudo -u me env A=1 timeout 5 git push
        bash -lc 'cd sub; git push'
        eval git push
        ls | xargs -n1 git push
        find . -exec git push \;
        watch -n 5 git push
        uv run --with a git push
        git submodule foreach 'git push'
        git rebase -x 'git push' main
        git push; (
    """),
)
def test_no_spelling_gets_past_a_deny_rule(under, line):
    assert under("bypassPermissions", allow=["Bash"], deny=["Bash(git push *)"]).bash(line) == "deny"
    assert under("bypassPermissions", ask=["Bash(git push:*)"]).bash(line) == "ask"


@pytest.mark.parametrize(
    "line",
    lines(r"""
        $cmd push
        git $verb
        git "$verb" origin
        git $nothing push
        git -C $folder
        git pus?
        /usr/bin/gi? push
        $(which git) push
        g() { git "$@"; }; g push
        echo push | xargs git
        git -c alias.p=push p
        echo git push | sh
        bash -c "$script"
        ls 'unclosed
        mise exec -- git push
    """),
)
def test_what_might_be_a_denied_command_asks(under, line):
    assert under("bypassPermissions", deny=["Bash(git push *)"]).bash(line) == "ask"
    assert under("bypassPermissions").bash(line) == "allow"


@pytest.mark.parametrize(
    ("rule", "line"),
    [
        ("kubectl delete *", "kubectl -n prod delete pod"),
        ("pip install *", "python3 -m pip install a"),
        ("./deploy.sh *", "bash scripts/../deploy.sh"),
        ("curl * | sh", "cd sub && curl -s localhost|sh"),
        ('git commit -m "wip"', "git commit -m 'wip'"),
        ("git push *", "/lib/ld-linux.so.2 /usr/bin/git push"),
        ("sudo *", "ls | sudo tee a"),
        ("export *", "export A=1"),
    ],
)
def test_deny_rules_of_other_shapes_hold(under, rule, line):
    assert under("bypassPermissions", deny=[f"Bash({rule})"]).bash(line) == "deny"


@pytest.mark.parametrize(
    "line",
    [
        COMMIT,
        "cat > a.sh <<'E'\ngit push\nE\nchmod +x a.sh",
        *lines(r"""
            git stash push && git log --grep push && echo git push
            git -C "$repo" checkout $(git merge-base a b)
            for f in src/*.py; do n=$((n + 1)); python "$f" > "$f.out"; done
            source .venv/bin/activate && "$VIRTUAL_ENV/bin/pytest" -q
            grep .env .gitignore; cp .env.example sample
            rm -rf build src/* *.pyc ~/.cache/tool out
            d=$(mktemp -d); rm -rf "$d"/* "$d"
            cd sub && rm -rf *
            mkdir -p .claude && cp a.py .claude/
        """),
    ],
)
def test_ordinary_work_is_not_questioned_in_bypass(under, line):
    rules = ["Bash(git push *)", "Bash(git commit *--no-verify*)", "Bash(sudo *)", "Read(.env)"]
    assert under("bypassPermissions").bash(line) == "allow"
    assert under("bypassPermissions", deny=rules).bash(line) == "allow"


@pytest.mark.parametrize(
    "line",
    lines(r"""
        cat .env
        /bin/cat ./src/../.e*
        cd sub && head -n 1 ../.env
        cat "$PWD/.env"
        f=.env; cat $f
        tool < .env
        sudo grep KEY .env
        source .env
        cp .env copy
        git show HEAD:.env
        dd if=.env
        echo a >> .env
        sed -i s/a/b/ src/b.py
        tool | tee src/new
        echo a > src/$(date)
        mv b.py src
        rm -r src
    """),
)
def test_path_denies_reach_file_commands(under, line):
    assert (
        under("bypassPermissions", deny=["Read(.env)", "Edit(src/*.py)", "Edit(src/*)"]).bash(line) == "deny"
    )


@pytest.mark.parametrize(
    ("rule", "doubtful", "others"),
    [
        ("rm -rf *", ["rm -fr a", "rm -r -v -f a", "rm a -rf"], ["rm -r a", "rm -f a", "git rm -rf a"]),
        ("rm -rf /tmp/a", ["rm -fr /tmp/a"], ["rm -fr /tmp/a/b", "rm -fr /tmp/a b"]),
        ("git push --force *", ["git push origin main --force"], ["git push origin", "git add --force push"]),
        ("git push origin main:*", ["git push -u origin main"], ["git push -u origin topic"]),
        ("curl *", ["tool exec -- curl a"], ["apt install curl", "echo -- curl"]),
    ],
)
def test_another_order_of_options_or_an_unknown_wrapper_asks(under, rule, doubtful, others):
    asker = under("bypassPermissions", deny=[f"Bash({rule})"])
    assert [line for line in doubtful if asker.bash(line) != "ask"] == []
    assert [line for line in others if asker.bash(line) != "allow"] == []


@pytest.mark.parametrize(
    ("setting", "verdict"),
    [
        ("[core]\nfsmonitor = ./tool", "ask"),
        ('[filter "a"]\nclean = ./tool', "ask"),
        (
            '[filter "lfs"]\nclean = git-lfs clean -- %f\n[core]\nhooksPath = .husky\nfsmonitor = true',
            "allow",
        ),
    ],
)
def test_git_queries_ask_where_an_untrusted_repository_names_a_program(under, project, env, setting, verdict):
    subprocess.run(["git", "init", "-q"], cwd=project, env=env, check=True)
    with (project / ".git/config").open("a") as config:
        config.write(f"{setting}\n")
    assert (under().bash("git status"), under(trusted=True).bash("git status")) == (verdict, "allow")


@pytest.mark.parametrize(
    ("file", "text", "verdict"),
    [
        ("config", "", "allow"),
        ("config", "[core]\nfsmonitor = ./tool\n", "ask"),
        ("hooks/post-index-change", "#!/bin/sh\n", "ask"),
    ],
)
def test_git_queries_ask_where_a_submodule_names_a_program(under, project, env, file, text, verdict):
    store = project / ".git/modules/sub"
    store.parent.mkdir()
    for arguments in (
        ["init", "-q"],
        ["init", "-q", f"--separate-git-dir={store}", "sub"],
        ["update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},sub"],
    ):
        subprocess.run(["git", *arguments], cwd=project, env=env, check=True)
    (store / "hooks").mkdir(exist_ok=True)
    with (store / file).open("a") as written:
        written.write(text)
    assert under().bash("git status") == verdict


def test_a_subscript_in_the_name_of_a_descriptor_is_an_evaluated_value(under):
    asker = under("bypassPermissions", deny=["Bash(git push *)"])
    assert asker.bash("x=$(cat a); : {b[x]}>/dev/null") == "ask"


def test_a_search_that_would_open_a_denied_file_is_not_read_only(under):
    asker = under(deny=["Read(.env)"])
    assert (asker.bash("grep -r KEY ."), asker.bash("grep -r KEY src")) == ("ask", "allow")


def test_a_glob_is_not_taken_for_a_path_that_it_cannot_match(under):
    assert under("bypassPermissions", deny=["Bash(rm -rf /)"]).bash("rm -rf sub/* *.pyc") == "allow"


def test_a_copy_is_judged_by_where_it_lands(under):
    asker = under("acceptEdits", deny=["Edit(c.py)"])
    assert (asker.bash("cp sub/c.py src"), asker.bash("cp sub/c.py copy.py")) == ("deny", "allow")


@pytest.mark.parametrize(
    "line",
    lines(r"""
        rm -rf /
        rm -rf /*
        rm -rf /usr
        rm -rf ~
        rm -rf "$HOME"/
        rm -rf ${HOME:?}/*
        rm -rf .
        rm -rf *
        rm -rf "$(pwd)"
        rm -r ..
        rm -rf ../proj*
        rm -rf "$UNSET"/*
        cd sub && rm -rf ..
        cd && rm -rf ./*
        d=~; rm -rf $d
        (HOME=/tmp/a); rm -rf ~
        sudo /bin/rm -rf -- /
        bash -c 'rm -rf ~'
        time { rm -rf ~; }
    """),
)
def test_removing_a_vital_folder_always_asks(under, line):
    assert under("bypassPermissions", allow=["Bash"]).bash(line) == "ask"


def test_a_wish_for_a_sandbox_makes_every_command_ask(under):
    asker = under("bypassPermissions", allow=["Bash"], deny=["Bash(make)"], wants_sandbox=True)
    assert (asker.bash("ls"), asker.command("ls").rules, asker.bash("make")) == ("ask", (), "deny")


@pytest.mark.parametrize(
    ("line", "rules"),
    [
        ("pytest -q | tail", ["pytest *"]),
        ("git add . && timeout 9 npm run build", ["git add *", "npm run build *"]),
        ("python -m pytest a", ["python -m pytest *"]),
        ("python a.py", ["python a.py"]),
        ("rm *.py", ["rm \\*.py"]),
        ("sudo make", ["sudo make"]),
    ],
)
def test_the_rules_offered_are_narrow(under, line, rules):
    assert under().command(line).rules == tuple(f"Bash({rule})" for rule in rules)


def test_any_text_gets_a_decision(under):
    generator = random.Random(1)
    noise = [*"\\'\"`$(){}[]*~=,/-#;&|<> \n\0é", "$x", "\\\n", "--", "$'\\ud800'", "a" * 300]
    askers = [under(mode, deny=["Bash(git push *)", "Read(.env)"]) for mode in MODES]
    for _ in range(500):
        line = generator.choice([*READ_ONLY, *NOT_READ_ONLY, "cp a.py sub; rm -r src", "env A=1 sh -c ls"])
        for _ in range(generator.randint(1, 3)):
            at = generator.randint(0, len(line))
            line = line[:at] + generator.choice(noise) + line[at:]
        decision = generator.choice(askers).command(line)
        assert decision.reason.encode(), line
        assert decision.verdict == "ask" or not decision.rules, line
