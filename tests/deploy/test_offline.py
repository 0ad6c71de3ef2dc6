"""A machine with no network but loopback, and the models on its disk."""

import os
import subprocess
import sys
from pathlib import Path

PROJECT = Path(__file__).parents[2]
# Every name but localhost is then asked of a name server, which the trace shows.
NAME_SERVICE = {
    "hosts": "127.0.0.1 localhost\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
    "resolv.conf": "nameserver 127.0.0.53\n",
}


def test_chat_tools_search_and_speech_work_and_nothing_reaches_for_the_outside(install, tmp_path):
    prepared = install("")
    assert prepared.run("model", "pull", "tiny", "--all").stdout.count("Ready: ") == 7
    (tmp_path / "home").mkdir()
    (prepared.home / "models").rename(tmp_path / "home/models")

    cut_off = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
    for name, text in NAME_SERVICE.items():
        (tmp_path / name).write_text(text)
        cut_off += ["--ro-bind", tmp_path / name, Path("/etc", name).resolve()]
    # It follows every child, also into a sandbox, whose network is another one.
    traced = ["strace", "--follow-forks", "--seccomp-bpf", "--output", tmp_path / "trace"]
    traced += ["--trace=connect,sendto,sendmsg,sendmmsg", "--string-limit=0", "--signal=none"]
    done = subprocess.run(
        [*cut_off, *traced, sys.executable, "-m", "tests.deploy.offline", tmp_path],
        cwd=PROJECT,
        # Nothing tells any library that it is offline, and no cache of this user's helps.
        env={"PATH": os.environ["PATH"], "HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
