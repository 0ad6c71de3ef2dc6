import os
import re
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.support.model import shell

PROJECT = Path(__file__).parents[2]


@pytest.fixture
def run(tmp_path):
    """Run a program on a machine that has no Node."""
    programs = tmp_path / "bin"
    programs.mkdir()
    for name in ("uv", "git", "sh", "env", "python3", "sed", "basename", "uname"):
        (programs / name).symlink_to(Path(shutil.which(name)).resolve())
    environment = os.environ | {"PATH": str(programs)}
    return lambda *command: subprocess.run(command, env=environment, cwd=tmp_path, check=True)


@pytest.fixture
def repository(tmp_path, run):
    """The working tree as a fresh repository, with nothing that git ignores."""
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=PROJECT, text=True).splitlines():
        if (PROJECT / name).exists():
            (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(PROJECT / name, tmp_path / "source" / name)
    git = ("git", "-C", "source", "-c", "user.name=Test", "-c", "user.email=test@example.com")
    for step in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--message=Copy"]):
        run(*git, *step)
    return tmp_path / "source"


@pytest.mark.parametrize("form", ["wheel", "git"])
def test_an_installed_copy_serves_the_page_and_does_the_job(install, model, run, repository, form):
    requirement, folder = f"git+file://{repository}", repository.parent
    if form == "wheel":
        run("uv", "build", "--quiet", "--out-dir", "dist", repository)
        [requirement] = folder.glob("dist/*.whl")
    run("uv", "venv", "--quiet", "elsewhere")
    run("uv", "pip", "install", "--quiet", "--python", "elsewhere", requirement)

    freehold = install()
    freehold.program = [folder / "elsewhere/bin/freehold"]
    script = re.search(r'src="(/assets/.*?\.js)"', httpx.get(freehold.start().url).text)[1]
    assert "Sign in to Freehold" in httpx.get(freehold.url + script).text
    job = model.script(shell("echo works"), "Done.")
    assert freehold.run("ask", job.text).stdout == "Done.\n"
    assert job.results == ["works\n[exit code 0]"]
