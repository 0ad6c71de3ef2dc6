import pytest

from freehold.errors import FreeholdError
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
