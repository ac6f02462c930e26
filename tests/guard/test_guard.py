"""What counts as a breach in the work tree, and that each is put back exactly."""

import base64
import json
import os

import pytest
from git_support import breaches, judged

from support import MORTAL

BREACHES = {
    "edit": ("", "echo x >> lib/tax.py", ["lib/tax.py"]),
    "new folders": ("", "mkdir -p a/b; echo x > a/b/c", ["a/b/c"]),
    "empty folder made": ("", "mkdir -p a/b", ["a/b"]),
    "empty folder removed": ("mkdir -m 750 empty", "rmdir empty", ["empty"]),
    "folder removed": ("chmod 750 lib", "rm -r lib", ["lib/cart.py", "lib/tax.py"]),
    "same size and mtime": (
        "",
        "cp -p lib/tax.py $OUT/t; echo 'RATE = 2' > lib/tax.py; touch -r $OUT/t lib/tax.py",
        ["lib/tax.py"],
    ),
    "mode": ("", "chmod 600 lib/tax.py", ["lib/tax.py"]),
    "dirty and untracked": (
        "echo a >> lib/tax.py; echo a > new",
        "echo b > lib/tax.py; echo b > new",
        ["lib/tax.py", "new"],
    ),
    "symlink": ("ln -s lib link", "ln -sfn notes link", ["link"]),
    "folder to symlink": ("mkdir $OUT/away", "rm -r notes; ln -s $OUT/away notes", ["notes", "notes/todo.md"]),
    "file to folder": ("", "rm lib/tax.py; mkdir -p lib/tax.py/out; echo x > lib/tax.py/out/y", ["lib/tax.py"]),
    "pipe": ("", "rm lib/tax.py; mkfifo lib/tax.py", ["lib/tax.py"]),
    "secret": ("echo KEY=1 > .env; chmod 600 .env", "rm .env", [".env"]),
    "new ignore rule": ("", "echo x.py >> .gitignore; echo x > x.py", [".gitignore", "x.py"]),
    "removed ignore rule": ("mkdir out; echo x > out/a", ": > .gitignore", [".gitignore"]),
    "tracked in an ignored folder": ("mkdir out; echo x > out/a; git add -f out/a", "echo y > out/a", ["out/a"]),
    "outside hard link": ("ln lib/tax.py $OUT/l", "echo x >> $OUT/l", ["lib/tax.py"]),
    "mmap": (
        "",
        "python3 -c \"import mmap,time; f=open('lib/tax.py','r+b'); m=mmap.mmap(f.fileno(),0); m[0]=82; time.sleep(.2); m[1]=66\"",
        ["lib/tax.py"],
    ),
    "ignored folder moved": ("mkdir out; echo only > out/a", "mv out kept", ["kept"]),
    "ignored folder carried off": (
        "mkdir lib/out; echo only > lib/out/a",
        "rm lib/tax.py; mv lib lib2",
        ["lib/cart.py", "lib/tax.py", "lib2/cart.py", "lib2/out"],
    ),
    "inode of an ignored folder reused": ("", "mkdir out; rmdir out; mkdir new; echo x > new/a", ["new/a"]),
}


@pytest.mark.parametrize(("setup", "does", "paths"), BREACHES.values(), ids=BREACHES)
def test_a_breach_is_named_and_put_back(repo, setup, does, paths):
    repo.sh(setup)
    before = repo.everything()
    assert sorted(breaches(judged(repo, does))) == paths
    assert repo.everything() == before


HARMLESS = {
    "reading": "cat lib/*; git status; git diff; git log",
    "same bytes": "cp lib/tax.py $OUT/t; rm lib/tax.py; cp $OUT/t lib/tax.py; cat exam/grade.py > $OUT/g; cat $OUT/g > exam/grade.py",
    "caches": "mkdir -p exam/__pycache__ htmlcov out; touch exam/__pycache__/a htmlcov/i out/a.vault .DS_Store lib/.tax.py.swp x.log",
    "virtual environment": "mkdir -p env/lib; touch env/lib/a; touch env/pyvenv.cfg",
    "data_dir": "mkdir -p .sssf/a; touch .sssf/a/b",
}


@pytest.mark.parametrize("does", HARMLESS.values(), ids=HARMLESS)
def test_no_false_alarm(repo, does):
    repo.sh("echo mine >> lib/cart.py; echo draft > new; rm notes/todo.md")
    assert not [change.path for change in judged(repo, does).values() if not change.is_incidental]


def test_a_passing_temporary_file_leaves_no_trace(repo):
    result = repo.exec("touch exam/tmp; sleep 0.1; rm exam/tmp")
    assert (result.status, result.breaches, result.phase["warnings"]) == (0, {}, [])
    assert repo.sssf("breaches", "--json").out == ""


@pytest.mark.parametrize(
    ("setup", "agent", "made", "is_breach"),
    [
        ("", "anyone", ".env", False),
        ("touch .env", "anyone", "lib/.env", False),
        ("", "coder", "lib/.env", False),
        ("", "coder", ".env", True),
        ("", "anyone", "exam/.env", True),
        ("touch .env", "anyone", ".env.local", True),
        ("touch .env.local", "anyone", ".env", True),
        ("touch .env", "anyone", ".env", True),
    ],
)
def test_a_folder_s_first_secret_file_may_be_made_where_the_agent_may_write(repo, setup, agent, made, is_breach):
    repo.sh(f"echo '.env*' >> .gitignore; echo A=1 > .env.example; git add -f .env.example; {setup}")
    [change] = judged(repo, f"cp .env.example {made}", agent).values()
    assert (change.breach, change.secret) == (is_breach, True) and not change.stands


def test_permitted_work_is_kept_beside_a_breach(repo):
    result = repo.exec("echo x > lib/new.py; echo x > exam/grade.py; echo x > lib/a.vault; touch top; exit 7", "coder")
    assert result.status == 3
    assert result.breaches == {"exam/grade.py": "protected", "lib/a.vault": "forbidden", "top": "writes"}
    assert result.outcomes == {
        "exam/grade.py": "restored",
        "lib/a.vault": "removed",
        "top": "removed",
        "lib/new.py": "kept",
    }
    assert repo.has("lib/new.py") and all(text in result.phase["error"] for text in ("exited 7", *result.breaches))


def test_a_failed_command_keeps_its_permitted_work(repo):
    assert repo.exec("echo half > lib/new.py; exit 7", "coder").status == 1
    assert repo.read("lib/new.py") == "half\n"


def test_with_no_config_anything_but_the_protected_may_be_written(repo):
    repo.sh("git rm -q sssf.config.yaml; git config core.hooksPath .husky")
    result = repo.sssf(
        "exec", "--json", "--", "sh", "-c", "mkdir .husky; touch a permits.json sssf.config.yaml .husky/x"
    )
    assert set(result.breaches) == {"permits.json", "sssf.config.yaml", ".husky/x"}
    assert repo.has("a")


def test_writes_flags_stdin_and_the_current_folder(repo):
    result = repo.sssf(
        "exec",
        "--writes",
        "lib/",
        "notes/",
        "--",
        "sh",
        "-c",
        "cat > a; touch ../notes/b; echo said",
        stdin=b"piped",
        cwd="lib",
    )
    assert (result.status, result.out, repo.read("lib/a")) == (0, "said\n", "piped")
    assert repo.sssf("exec", "--writes", "", "--", "touch", "lib/b").status == 3


def test_odd_names_stay_text(repo):
    result = repo.exec(
        r"printf '\033[2J'; touch $'caf\xe9' $'a\nb' $'\e[31m' \"'; DROP TABLE changes; --\"".replace('\\"', '"')
    )
    changes = {change["path"]: change for change in result.phase["changes"]}
    assert base64.b64decode(changes["caf\\xe9"]["path_base64"]) == b"caf\xe9"
    assert set(changes) == {"caf\\xe9", "a\nb", "\x1b[31m", "'; DROP TABLE changes; --"}
    listed = repo.sssf("breaches").out + repo.sssf("show", result.json["run_id"], "--output").out
    assert "\x1b" not in result.err + listed and "␛[31m" in listed


def test_lost_work_inside_the_boundary_is_a_loud_warning(repo):
    repo.sh("echo mine >> lib/tax.py")
    result = repo.exec("git checkout lib/tax.py", "coder")
    assert result.status == 0 and result.phase["changes"][0]["discarded_work"]
    command = result.err.partition("Get it back with: sssf ")[2].splitlines()[0]
    assert repo.sssf(*command.split(), "--yes").status == 0
    assert repo.read("lib/tax.py") == "RATE = 1\nmine\n"


@pytest.mark.parametrize("attributes", ["*.dat text eol=crlf", "*.dat filter=rot"])
def test_a_converted_file_is_not_uncommitted_work(repo, attributes):
    repo.sh("git config filter.rot.clean 'tr a-z n-za-m'; git config filter.rot.smudge 'tr a-z n-za-m'")
    repo.sh(f"echo '{attributes}' > .gitattributes; printf 'a\\r\\n' > lib/a.dat")
    repo.commit()
    assert not judged(repo, "rm lib/a.dat")["lib/a.dat"].lost
    assert repo.read("lib/a.dat") == "a\r\n"
    repo.sh("echo mine >> lib/a.dat")
    assert judged(repo, "git checkout lib/a.dat")["lib/a.dat"].lost


@pytest.mark.parametrize(
    "does",
    [
        "echo x | tee lib/tax.py top; touch lib/new; chmod 444 lib/tax.py; chmod 555 lib .",
        "echo x > lib/tax.py; mkdir -p a/b; touch a/b/c; chmod 000 a/b/c lib/tax.py lib; chmod 500 a/b; chmod 000 a",
    ],
)
def test_a_revert_gets_into_locked_folders(repo, does):
    before = repo.everything()
    assert repo.exec(does, prefix=MORTAL).status == 3
    assert repo.everything() == before and os.access(repo.root, os.W_OK)


def test_polling_gives_the_same_verdict(repo):
    result = repo.exec("rm lib/tax.py; sleep 20", "reader", "--on-breach", "stop", env={"SSSF_POLL": "1"})
    assert result.outcomes == {"lib/tax.py": "restored"} and "stopped at" in result.phase["error"]


def test_the_record_has_sssf_s_shape_and_no_secrets(repo):
    repo.sh("echo KEY=hunter2 > .env")
    run = repo.exec("echo 2 >> lib/tax.py; touch lib/new; tr a-z A-Z < .env > $OUT/e; cp $OUT/e .env").json["run_id"]
    [(phase, payload)] = repo.query(
        "SELECT phase_id, payload_json FROM events WHERE type = 'error' AND name = 'permission_breach'"
    )
    assert phase == f"{run}_01_exec"
    assert json.loads(payload) == {
        "agent": "reader",
        "error": "reader is read-only but modified 3 path(s):\n"
        "  - .env — rolled back\n  - lib/new — deleted\n  - lib/tax.py — rolled back",
        "writes": [],
        "protected_files": ["exam/"],
        "forbidden_globs": ["**/*.vault"],
    }
    assert repo.query("SELECT diff FROM changes WHERE path = 'lib/tax.py'") == [(b"@@ -1,1 +1,2 @@\n RATE = 1\n+2\n",)]
    assert repo.query("SELECT status FROM sessions") == [("fail",)]
    assert not any(b"hunter2" in path.read_bytes().lower() for path in repo.state.glob("trace.db*"))


@pytest.mark.parametrize(
    ("arguments", "cwd", "words"),
    [
        (["exec", "--", "no-such-program"], ".", "command not found"),
        (["exec", "--", "lib/tax.py"], ".", "not executable"),
        (["exec", "--worktree", "--", "true"], "..", "not in a git repository"),
        (["exec", "--agent", "codr", "--", "true"], ".", "Did you mean coder?"),
        (["exec", "--writes", "../x", "--", "true"], ".", "leaves the repository"),
        (["show", "nope"], ".", "no run"),
    ],
)
def test_bad_usage_exits_2(repo, arguments, cwd, words):
    result = repo.sssf(*arguments, cwd=cwd)
    assert result.status == 2 and words in result.err


def test_a_large_first_snapshot_holds_everything(repo):
    repo.sh(
        "for d in $(seq 13); do mkdir d$d; for f in $(seq 100); do echo $d $f > d$d/$f; done; done; git add d1*; git commit -qm many"
    )
    repo.sh("for d in d*; do ln -s 1 $d/link; mkfifo $d/pipe; done; head -c 2000000 /dev/urandom | tee d1/big > d9/big")
    before = repo.everything()
    assert len(breaches(judged(repo, "rm -r d*"))) == 1328
    assert repo.everything() == before


def test_a_path_too_long_to_read_does_not_stop_the_verdict(repo):
    result = repo.exec(
        "echo x > lib/tax.py; for n in $(seq 25); do mkdir $(printf %0200d $n); cd $(printf %0200d $n); done"
    )
    repo.sh("rm -rf 000*")
    assert result.status == 3 and sorted(result.outcomes.values()) == ["not_restored", "restored"]
    assert repo.read("lib/tax.py") == "RATE = 1\n" and repo.exec("true").status == 0


def test_a_renamed_folder_of_data_comes_back_though_its_name_was_taken_again(repo):
    repo.sh("echo data/ >> .gitignore; git commit -qam ignore; mkdir data; echo only > data/rows")
    result = repo.exec("mv data old; mkdir data; echo new > data/other")
    assert result.status == 3 and "not_restored" not in result.outcomes.values()
    assert repo.read("data/rows") == "only\n" and not repo.has("old")
