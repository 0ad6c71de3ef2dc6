import pytest

from freehold.agents.roster import read_files
from freehold.configuration.agents_and_policies import roster_of
from freehold.errors import FreeholdError
from freehold.settings import Settings
from freehold.tools.registry import BUILT_IN

CLEAN = "---\ntools: [shell]\nmax_steps: 5\n---\nCook well.\nTaste often.\n"


def load(home, content):
    (home / "agents").mkdir(exist_ok=True)
    (home / "agents" / "cook.md").write_bytes(content.encode())
    return roster_of(read_files(home), Settings(), BUILT_IN)["cook"]


@pytest.mark.parametrize(
    "saved", [CLEAN, f"\ufeff{CLEAN}", f"\n{CLEAN}", CLEAN.replace("\n", "\r\n")]
)
def test_an_agent_reads_the_same_however_it_was_saved(tmp_path, saved):
    cook = load(tmp_path, saved)
    assert (cook.tools, cook.max_steps, cook.instructions) == (
        ["shell"],
        5,
        "Cook well.\nTaste often.",
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("---\ntools: [oven]\n---\n", "there is no oven"),
        ("---\nmax_step: 3\n---\n", "max_step: unknown key"),
        ("---\ntools: [shell\n---\n", "not valid YAML"),
        ("---\ntools: [shell]\nCook.", "no closing"),
        ("---\ndata_class:local-only\n---\nCook.", "a space after the colon"),
        ("# Mine\n---\ndata_class: local-only\n---\nCook.", "at the very top"),
        ("---\ndata_class: local-only\ndata_class: public\n---\n", "given twice"),
    ],
)
def test_a_broken_agent_names_its_file_and_fault(tmp_path, content, cause):
    with pytest.raises(FreeholdError, match=f"cook.md: .*{cause}"):
        load(tmp_path, content)
