"""Installing on other systems, whose layouts are imitated here."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.installation import PROGRAM
from tests.support.model import shell

PROJECT = Path(__file__).parents[2]


def program(folder, name, script):
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)


def in_install_script(line, path):
    command = [shutil.which("bash"), "-ec", f". scripts/install.sh; {line}"]
    environment = os.environ | {"PATH": path, "UV_PYTHON_DOWNLOADS": "never"}
    done = subprocess.run(command, cwd=PROJECT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def test_python_3_15_is_passed_over_for_one_that_has_wheels(tmp_path):
    path = f"{PROJECT}/.tools/new-python/bin:{sys.base_prefix}/bin:/usr/bin:/bin"
    sync = f"UV_PROJECT_ENVIRONMENT={tmp_path}/venv uv sync --frozen --dry-run --no-dev"
    output = in_install_script(f"unset VIRTUAL_ENV; python3 -V; install_uv; {sync}", path)
    assert output.startswith("Python 3.15")
    assert "Using CPython 3.1" in output
    assert "Using CPython 3.15" not in output


@pytest.mark.parametrize(
    ("manager", "asked"),
    [
        ("dnf", "-y install libgomp liberation-fonts tesseract-langpack-rus"),
        ("pacman", "--noconfirm -S --needed gcc-libs ttf-liberation tesseract-data-rus"),
    ],
)
def test_fedora_and_arch_are_asked_for_packages_by_their_own_names(tmp_path, manager, asked):
    program(tmp_path, manager, 'echo "got: $*"')
    program(tmp_path, "id", "echo 0")
    (tmp_path / "python3").symlink_to(Path(sys.executable).resolve())
    needs = "libgomp fonts tesseract-language:rus"
    assert f"got: {asked}\n" in in_install_script(f"system_packages {needs}", str(tmp_path))


def test_ubuntus_snap_is_neither_installed_nor_started(tmp_path, install):
    program(tmp_path, "apt-cache", "echo '  PreDepends: snapd'")
    for name in ("grep", "python3"):
        (tmp_path / name).symlink_to(shutil.which(name))
    missing = in_install_script("missing_for_extras", str(tmp_path)).split()
    assert ("tesseract" in missing, "chromium" in missing) == (True, False)

    program(tmp_path, "chromium-browser", 'exec /snap/bin/chromium "$@"')
    freehold = install(extra=f'[browser]\nprogram = "{tmp_path}/chromium-browser"').start()
    admin = freehold.user(admin=True)
    admin.put("/api/admin/groups/surfers", json={"grants": ["browser"]}).raise_for_status()
    freehold.user("surfers")
    assert "is a snap" in admin.post("/api/admin/checks", json={"names": ["browser"]}).text


def test_a_command_finds_the_certificates_where_arch_keeps_them(tmp_path, install, model):
    for folder in ("ssl/certs", "ca-certificates/extracted"):
        (tmp_path / folder).mkdir(parents=True)
    bundle = "ca-certificates/extracted/tls-ca-bundle.pem"
    shutil.copy("/etc/ssl/certs/ca-certificates.crt", tmp_path / bundle)
    (tmp_path / "ssl/cert.pem").symlink_to(f"../{bundle}")
    (tmp_path / "ssl/certs/ca-certificates.crt").symlink_to(f"../../{bundle}")
    mounts = f'for f in ssl ca-certificates; do mount --bind {tmp_path}/$f /etc/$f; done; exec "$@"'
    freehold = install()
    freehold.program = ["unshare", "--mount", "sh", "-ec", mounts, "sh", *PROGRAM]
    script = model.script(shell("head -qn1 /etc/ssl/cert.pem /etc/ssl/certs/*"), "Done.")
    freehold.start().user().ask(script)
    assert script.results[0].count("BEGIN CERTIFICATE") == 2
