import re
import socket

from tests.support.installation import free_port, on_one_database


def test_a_taken_port_is_named(install):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        message = install().run("serve", "--port", port, expect=1).stderr
    assert (
        message
        == f"Error: Port {port} on 127.0.0.1 is already in use. Choose another with --port.\n"
    )


@on_one_database
def test_a_second_server_on_one_home_is_refused(freehold):
    assert f"already serving this home, at {freehold.url}" in freehold.run("serve", expect=1).stderr


def test_doctor_passes_a_sound_installation(freehold):
    freehold.user()
    report = freehold.run("doctor", fresh=True).stdout
    assert all(line.startswith(("ok", "note")) for line in report.splitlines())
    assert "model main: main replied" in report
    assert "ok    download: uploaded a file" in report
    assert "512 dimensions" in report


def test_doctor_names_each_fault_and_goes_on(install, tmp_path):
    dead = f'url = "http://127.0.0.1:{free_port()}/v1"\n'
    lost = '[collections.lost]\nfolder = "nowhere"\ngroup = "members"'
    freehold = install(extra=f"[models.dead]\n{dead}[embeddings]\n{dead}{lost}")
    freehold.write("policies/house.cedar", "permit everything")
    freehold.write("skills/bare/SKILL.md", "No front matter")
    freehold.environment["PATH"] = str(tmp_path)
    report = freehold.run("doctor", expect=1).stdout
    failed = re.findall(r"^FAIL  ([^:]+):", report, re.MULTILINE)
    assert {*failed} == {"policy", "sandbox", "model dead", "embedder", "collection lost", "skills"}
    assert report.count("To mend: ") == len(failed)

    freehold.configure("colour = 'red'")
    assert "colour: unknown key" in freehold.run("doctor", expect=1).stdout
