"""An encrypted backup needs its passphrase, and nothing else."""

import io
import os
import tarfile
import tracemalloc

import pyrage
import pytest

from freehold.errors import FreeholdError
from freehold.store import age
from tests.support.installation import free_port, table
from tests.support.seaweed import ENVIRONMENT, bucket_table

pytestmark = pytest.mark.xdist_group("upkeep")

PASSPHRASE = " Grüße from the attic "
VARIABLE = "FREEHOLD_BACKUP_PASSPHRASE"
CHUNK = 64 << 10


@pytest.fixture
def encrypt(tmp_path, monkeypatch):
    """Its passphrase is quick to check."""
    monkeypatch.setattr(age, "_WORK", 10)

    def encrypt(pieces):
        with (path := tmp_path / "file.age").open("wb") as file:
            encryptor = age.Encryptor(file, PASSPHRASE)
            encryptor.writelines(pieces)
            encryptor.finish()
        return path

    return encrypt


def decrypt(path):
    with age.EncryptedFile(path, PASSPHRASE).open() as content:
        return content.read()


def test_another_implementation_of_age_agrees(encrypt):
    for size in (0, 1, CHUNK - 1, CHUNK, CHUNK + 1, 3 * CHUNK):
        path = encrypt([content := os.urandom(size)])
        assert pyrage.passphrase.decrypt(path.read_bytes(), PASSPHRASE) == content == decrypt(path)
    path.write_bytes(pyrage.passphrase.encrypt(content, PASSPHRASE))
    assert decrypt(path) == content


def test_every_cut_and_change_is_noticed(encrypt):
    good = (path := encrypt([os.urandom(3 * CHUNK)])).read_bytes()
    sealed = CHUNK + 16
    start = len(good) - 3 * sealed
    first, second, third = (good[start + n * sealed :][:sealed] for n in range(3))
    places = [*range(start + 2), start + sealed, start + 2 * sealed, len(good) - 1]
    for bad in (
        *(good[:place] for place in places),
        *(good[:place] + bytes([good[place] ^ 1]) + good[place + 1 :] for place in places),
        good[:start] + second + first + third,
        good + b"\0",
        good.replace(b" 10\n", b" 40\n", 1),
    ):
        path.write_bytes(bad)
        with pytest.raises(FreeholdError, match="damaged"):
            decrypt(path)


def test_memory_does_not_grow_with_the_file(encrypt):
    piece = os.urandom(1 << 20)
    tracemalloc.start()
    try:
        with age.EncryptedFile(encrypt([piece] * 32), PASSPHRASE).open() as content:
            assert sum(read == piece for read in iter(lambda: content.read(1 << 20), b"")) == 32
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()


def test_it_restores_on_an_empty_machine(request, install, bare, new_database, own_model, tmp_path):
    (key_file := tmp_path / "vault.key").write_text("a key that is kept outside the home")
    settings = f'secrets_key = {{ file = "{key_file}" }}\n# The box in the attic.\n'
    settings += table(own_model, extra='api_key = { env = "MODEL_KEY" }')
    settings += f'[models.other]\nurl = "{own_model.url}"\napi_key.stored = "other"\n'
    if database := new_database():
        settings += bucket_table("s3", request.getfixturevalue("seaweed").url, "household")
    old, new = install(settings, database=database), bare()
    old.environment |= ENVIRONMENT | {"MODEL_KEY": "key-from-a-variable"}
    old.run("secret", "set", "other", typed="key-from-the-vault")
    user = old.start().user()
    chat = user.ask(own_model.script("Before the fire."))["chat_id"]
    letter = user.upload("letter", content := os.urandom(200_000))["id"]
    old.stop()
    told = old.run("backup", file := tmp_path / "all.tar.gz.age", typed=f"{PASSPHRASE}\n")
    assert "It is encrypted" in told.stderr
    key_file.unlink()

    new.environment[VARIABLE] = PASSPHRASE
    told = new.run("restore", file).stdout
    assert "models.main.api_key" in told
    assert ("on SQLite" in told) == ("not in buckets" in told) == bool(database)
    assert "# The box in the attic." in (new.home / "freehold.toml").read_text()
    assert (new.home / "freehold.toml.from-backup").read_text().endswith(settings)
    user = new.start().client(user.key)
    assert "Before the fire." in user.get(f"/api/chats/{chat}").text
    assert user.get(f"/api/files/{letter}/content").content == content
    own_model.headers.clear()
    for name in ("main", "other"):
        assert user.ask(own_model.script("After."), user.chat(model=name))["answer"] == "After."
    sent = {headers["Authorization"] for headers in own_model.headers}
    assert sent == {"Bearer key-from-a-variable", "Bearer key-from-the-vault"}


def test_stores_that_are_gone_or_named_by_missing_variables_are_left_out(
    install, bare, postgres, tmp_path
):
    bucket = bucket_table("s3", f"http://127.0.0.1:{free_port()}", "household")
    old = install(f'database = {{ env = "URL" }}\nsecrets_key = {{ env = "KEY" }}\n{bucket}')
    old.environment |= ENVIRONMENT | {"URL": postgres.new_database(), "KEY": "k" * 32}
    old.run("secret", "set", "kept", typed="a long secret value")
    (passphrase := tmp_path / "passphrase").write_text(f"{PASSPHRASE}\r\n")
    old.run("backup", file := tmp_path / "backup", "--passphrase-file", passphrase)

    empty, own_database, own_settings = bare(), bare(), install()
    own_database.environment |= ENVIRONMENT | {"URL": postgres.new_database(), "KEY": "x" * 32}
    for new, options, on_sqlite in (
        (empty, [], True),
        (own_database, [], False),
        (own_settings, ["--keep-settings"], True),
    ):
        new.run("restore", file, *options, typed=PASSPHRASE)
        assert new.run("secret", "list").stdout == "kept\n"
        assert (new.home / "freehold.db").exists() == on_sqlite
        assert "library.s3" not in (new.home / "freehold.toml").read_text()


def test_a_wrong_passphrase_or_a_bad_file_changes_nothing(install, tmp_path):
    freehold, file = install(), tmp_path / "backup"
    freehold.run("user", "add", "first")
    freehold.write("notes", os.urandom(100_000).hex())
    for typed, told in (("", "needs its passphrase"), ("short", "at least 8")):
        assert told in freehold.run("backup", file, "--encrypt", typed=typed, expect=1).stderr
    assert not file.exists()
    freehold.run("backup", file, "--encrypt", typed=PASSPHRASE)
    good = file.read_bytes()
    with tarfile.open(fileobj=io.BytesIO(pyrage.passphrase.decrypt(good, PASSPHRASE))) as plain:
        assert "home/freehold.db" in plain.getnames()
    assert "with this passphrase" in freehold.run("backup", file, expect=1).stderr
    assert file.read_bytes() == good

    def contents():
        files = (path for path in freehold.home.rglob("*") if path.is_file())
        return {path: path.read_bytes() for path in files if path.suffix != ".lock"}

    before = contents()
    for content, typed, option, told in (
        (good, "another passphrase", "--replace", "passphrase is wrong"),
        (good[:-1], PASSPHRASE, "--replace", "cut short"),
        (good[:70_000] + b"altered" + good[70_007:], PASSPHRASE, "--check", "damaged"),
    ):
        file.write_bytes(content)
        assert told in freehold.run("restore", file, option, typed=typed, expect=1).stderr
        assert contents() == before
