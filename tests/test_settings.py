import pytest

from freehold.configuration.merging import locked_keys, merge
from freehold.configuration.sections import Key
from freehold.errors import FreeholdError, ModelError
from freehold.home import MIRROR
from freehold.models.local.artifacts import artifacts_of
from freehold.settings import load_settings
from tests.support.installation import table

LOCAL = '[models.big]\nurl = "http://127.0.0.1:8000/v1"\n'
REMOTE = '[models.big]\nurl = "https://models.example/v1"\n'


def load(home, content):
    (home / "freehold.toml").write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    return load_settings(home)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("defualt_model = 'big'", "defualt_model: unknown key"),
        (LOCAL + "contxt = 1", "models.big.contxt: unknown key"),
        (LOCAL + "context = '32768'", "models.big.context: Input should be a valid integer"),
        (LOCAL + "api_key = 'sk-secret'", "models.big.api_key: write it as"),
        ("default_model = 'small'\n" + LOCAL, "default_model: small must be one of big"),
        ("[profiles.a]\nartifact = 'big'", "profiles.a: big must be one of default"),
        ("[profiles.a]\nspeculation = 'draft'", "profiles.a: draft goes with"),
        ("[profiles.a]\nengine = 'sglang'", "profiles.a: sglang needs an artifact"),
        ("[profiles.a]\nengine = 'llama-server'\nflags.parallel = 2", "Freehold sets parallel"),
        ("[artifacts.a]\nfile = 'a.gguf'", "artifacts.a: give either repository"),
        ("[modes.studio]\nprofiles = ['b']", "modes.studio.profiles: b must be one of embedded"),
        ("[cloud]\nescalate_to = ['embedded']", "cloud.escalate_to: embedded must be one of"),
        ("[models.big]\nurl = 'localhost:8000'", "models.big.url: must be an address"),
        ("database = 5", "database: write it as"),
        (REMOTE, "models.big: location is required"),
        (REMOTE + "location = 'cloud'", "models.big: price is required"),
        ("url = \u201cquoted\u201d", "not valid TOML.*line 1"),
        (LOCAL.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_setting_names_its_key(tmp_path, content, cause):
    with pytest.raises(FreeholdError, match=f"freehold.toml.*{cause}") as raised:
        load(tmp_path, content)
    assert "sk-secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("key", "value", "field", "words"),
    [
        (Key("outputs", "a"), {"service": "vault"}, "path", "This is required for Notes."),
        (Key("collections", "a"), {}, "folder", "Give either a folder or a Paperless address."),
        (Key("images"), {"url": "http://gpu.example"}, "location", "This must be chosen, since"),
        (Key("profiles", "a"), {"speculation": "draft"}, "draft", "This is required for"),
    ],
)
def test_a_form_gets_its_own_words_at_the_field(tmp_path, key, value, field, words):
    problems = merge(tmp_path, load(tmp_path, ""), {key: value}, ()).problems
    assert problems[key].fields[field].startswith(words)


def test_a_joined_machines_own_limit_leaves_the_rest_of_its_section_to_the_page(tmp_path):
    (tmp_path / MIRROR).mkdir(parents=True)
    (tmp_path / MIRROR / "freehold.toml").write_text("[documents]\nat_once = 5")
    file = load(tmp_path, "runs.concurrency = 3\nbrowser.max_running = 1\ndocuments.at_once = 1")
    assert locked_keys(file) == {Key("documents")}
    stored = {Key("runs"): {"approval_hours": 2}, Key("browser"): {"max_running": 9}}
    settings = merge(tmp_path, file, stored, ()).settings
    assert (settings.runs.approval_hours, settings.runs.concurrency) == (2, 3)
    assert (settings.browser.max_running, settings.documents.at_once) == (1, 1)


def test_weights_from_the_page_that_became_a_link_out_of_the_roots_are_not_loaded(tmp_path):
    home, weights = tmp_path / "home", tmp_path / "root" / "own.gguf"
    for folder in (home, weights.parent):
        folder.mkdir()
    stored = {Key("roots"): [str(weights.parent)], Key("artifacts", "own"): {"path": str(weights)}}
    artifact = artifacts_of(home, merge(home, load(home, ""), stored, ()).settings)["own"]
    assert artifact.path_to_load(home) == weights
    weights.symlink_to(tmp_path / "elsewhere.gguf")
    with pytest.raises(ModelError, match="lies outside the folders"):
        artifact.path_to_load(home)


def test_settings_saved_on_windows_read_the_same(tmp_path):
    assert load(tmp_path, "\ufeff" + LOCAL.replace("\n", "\r\n")) == load(tmp_path, LOCAL)


def test_secrets_come_from_a_variable_or_a_file(install, own_model):
    by_variable = table(own_model, "a", 'api_key = { env = "MODEL_KEY" }')
    freehold = install(by_variable + table(own_model, "b", 'api_key = { file = "key.txt" }'))
    freehold.write("key.txt", "from-a-file\r\n")
    assert "models.a.api_key: the variable MODEL_KEY" in freehold.run("ask", "Hi", expect=1).stderr

    freehold.environment["MODEL_KEY"] = "from-a-variable"
    user = freehold.start().user()
    for name in "ab":
        user.ask("Hi", user.chat(model=name))
    sent = [headers["Authorization"] for headers in own_model.headers]
    assert sent == ["Bearer from-a-variable", "Bearer from-a-file"]
    assert not freehold.sql("SELECT 1 FROM events WHERE body LIKE '%from-a-%'")
