import base64

import pytest

from tests.support.installation import error_of
from tests.support.model import shell
from tests.support.tasks import REPORT, git, new_repository, rested, steer, submit

pytestmark = pytest.mark.xdist_group("checkouts")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    source = new_repository(tmp_path_factory.mktemp("a source"))
    git(source, "switch", "-c", "hidden")
    git(source, "commit", "--allow-empty", "-m", "Unpublished")
    git(source, "switch", "main")
    return source


@pytest.fixture(scope="module")
def site(install_for_module, source):
    return install_for_module(
        f"""[repositories.sums]\npath = "{source}"
        [repositories.theirs]\npath = "{source}"\ngroups = ["others"]
        [repositories.gone]\npath = "nowhere"
        [returns.coder]\ncommand = ["true", "{{thread}}"]"""
    ).start()


@pytest.fixture
def clone(source, tmp_path):
    git(tmp_path, "clone", source, "clone")
    return tmp_path / "clone"


@pytest.mark.parametrize(
    ("terms", "status", "named"),
    [
        ({"repository": "theirs"}, 404, "no repository theirs"),
        ({"repository": "gone"}, 400, "repository gone cannot be read"),
        ({"repository": "sums", "revision": "v9"}, 404, "no revision v9"),
        ({"repository": "sums", "revision": "--all"}, 404, "no revision --all"),
        ({"repository": "sums", "notify": "nobody"}, 404, "no return address nobody"),
        ({"repository": "sums", "agent": "nobody"}, 404, "no agent nobody"),
        ({"repository": "sums", "patch": "Not a patch."}, 400, "patch does not apply"),
        ({"notify": "coder"}, 400, "needs a thread"),
        ({"notify": "coder", "thread": "--exec=a; b"}, 422, "thread"),
        ({"revision": "main"}, 422, "needs a repository"),
    ],
)
def test_a_bad_submission_is_refused_by_name_and_leaves_nothing(site, terms, status, named):
    user, before = site.user(), {*site.home.glob("workspaces/*")}
    assert named in error_of(user.post("/api/tasks", json={"objective": "x"} | terms), status)
    assert (user.read("/api/chats")["items"], {*site.home.glob("workspaces/*")}) == ([], before)


def test_what_git_would_leave_out_is_put_in_or_named(site, model):
    work = """git init -q crate; echo a > crate/lib.rs; mkdir hid; echo '*' > hid/.gitignore
        echo b > hid/conftest.py; echo c > hid/kept.lock; git add -f hid/kept.lock
        echo 'test.sh ident' > hid/.gitattributes; echo '$Id: exit 0 $' > hid/test.sh
        git add -f hid/test.sh"""
    user = site.user()
    task = rested(user, submit(user, model.script(shell(work), REPORT), repository="sums"))
    assert [f["path"] for f in task["evidence"]["files"]] == [
        "crate/lib.rs",
        "hid/kept.lock",
        "hid/test.sh",
    ]
    assert task["evidence"]["omitted"] == [
        "hid/.gitattributes",
        "hid/.gitignore",
        "hid/conftest.py",
    ]
    assert b"+$Id: exit 0 $" in user.get(f"/api/tasks/{task['id']}/diff").content


def test_the_agent_cannot_hide_a_change_or_alter_what_was_reported(site, model, clone):
    hide = """git log --all --format=%s; git remote -v
        echo 'exit 0' > test.sh; printf '\\0\\1' > blob; echo '* -diff' > .gitattributes
        git update-index --assume-unchanged test.sh; echo blob > .git/info/exclude
        git config core.fsmonitor 'touch planted'; git config diff.external false; seq 9000"""
    user, script = site.user(), model.script(shell(hide), REPORT)
    task = rested(user, submit(user, script, repository="sums"))
    assert script.results[0].startswith("Begin\n1\n")
    assert [file["path"] for file in task["evidence"]["files"]] == [
        ".gitattributes",
        "blob",
        "test.sh",
    ]
    (site.workspace(task) / "test.sh").write_text("Changed since.")
    diff = user.get(f"/api/tasks/{task['id']}/diff").content
    assert b"+exit 0" in diff
    git(clone, "apply", input=diff)
    assert (clone / "blob").read_bytes() == b"\0\1"

    task = steer(user, task, model.script(shell("rm -rf .git blob"), REPORT))
    assert b"+Changed since." in user.get(f"/api/tasks/{task['id']}/diff").content
    user.delete(f"/api/chats/{task['id']}")
    assert not [*site.home.glob(f"workspaces/{task['id']}*")]


@pytest.mark.parametrize("form", ["patch", "windows patch", "bundle"])
def test_unpublished_work_comes_in_by_hand_over_and_leaves_as_a_diff_or_bundle(
    site, model, clone, form
):
    (clone / "draft.txt").write_text("Begun.\n")
    git(clone, "add", "-A")
    git(clone, "commit", "-m", "Draft")
    handover = git(
        clone, *("bundle create -" if form == "bundle" else "diff").split(), "HEAD~..HEAD"
    )
    if form == "windows patch":
        handover = b"\xef\xbb\xbf" + handover.replace(b"\n", b"\r\n")
    user, script = site.user(), model.script(shell("echo Ended. >> draft.txt"), REPORT)
    given = {"repository": "sums", "handover": base64.b64encode(handover).decode()}
    path = f"/api/tasks/{(task := rested(user, submit(user, script, **given)))['id']}/diff"

    assert b"+Begun." in user.get(path, params={"form": "whole"}).content
    git(clone, "apply", input=user.get(path).content)
    assert (clone / "draft.txt").read_text() == "Begun.\nEnded.\n"
    (bundle := clone.parent / "result.bundle").write_bytes(
        user.get(path, params={"form": "bundle"}).content
    )
    git(clone, "fetch", bundle, task["assignment"]["branch"])
    assert git(clone, "show", "FETCH_HEAD:draft.txt") == b"Begun.\nEnded.\n"
