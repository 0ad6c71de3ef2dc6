import io
import json
import zipfile

import pytest

from tests.support.documents import zipped
from tests.support.installation import error_of
from tests.support.model import shell, use


def skill_text(name="tidy-up", body="Sort by date.", description="Tidies a folder."):
    return f"---\nname: {name}\ndescription: {description}\n---\n\n{body}\n"


def bring(user, content, **fields):
    return user.post("/api/skills/import", files={"file": ("skill", content)}, data=fields)


def test_a_summary_is_in_the_prompt_and_the_body_loads_by_tool_or_mention(freehold, user, model):
    user.act("/api/skills", text=skill_text())
    script = model.script(use("skill", name="tidy-up"), "Done.")
    user.ask(script)
    first = script.requests[0]["messages"]
    assert "- tidy-up: Tidies a folder." in first[0]["content"]
    assert "Sort by date." not in json.dumps(first)
    assert "Sort by date." in script.results[0]

    for person, has_it in ((user, True), (freehold.user(), False)):
        script = model.script("Done.")
        person.ask(f"{script.text} please tidy-up")
        assert ("Sort by date." in script.requests[0]["messages"][-1]["content"]) == has_it


def test_an_imported_skills_files_mount_read_only_and_it_exports_whole(user, model):
    files = {"SKILL.md": skill_text(), "scripts/run.sh": "#!/bin/sh\necho ran"}
    packed = {f"tidy/{name}": content for name, content in files.items()}
    assert bring(user, zipped(packed | {"__MACOSX/._x": ""})).is_success
    path = "/skills/tidy-up/scripts/run.sh"
    loading, running = use("skill", name="tidy-up"), shell(f"{path}; echo x >{path}")
    script = model.script(shell(path), loading, running, "Done.")
    assert user.ask(script)["labels"]["untrusted"]
    assert "No such file" in script.results[0]
    assert "scripts/run.sh" in script.results[1]
    assert "ran" in script.results[2]
    assert "Read-only" in script.results[2]

    with zipfile.ZipFile(io.BytesIO(user.get("/api/skills/tidy-up/export").content)) as archive:
        assert {n: archive.read(f"tidy-up/{n}").decode() for n in files} == files


def test_a_long_skill_that_is_mentioned_is_left_for_the_tool(user, model):
    user.act("/api/skills", text=skill_text(body="Do this step with care.\n" * 2000))
    user.ask(f"{(script := model.script('Done.')).text} $tidy-up")
    assert "tidy-up is too long" in (sent := json.dumps(script.requests))
    assert "with care" not in sent
    script = model.script(use("skill", name="tidy-up", offset=40_000), "Done.")
    user.ask(script)
    assert script.results[0].endswith("with care.")


def test_a_new_version_keeps_the_class_and_loads_at_the_next_mention(user, model):
    user.act("/api/skills", text=skill_text(body="One"), data_class="local-only")
    said = f"{(script := model.script('Done.')).text} $tidy-up"
    chat = user.ask(said, user.chat(data_class="local-only"))["chat_id"]
    second = skill_text(body="Two", description=r'"Tea \ud83d\ude00"').encode()
    saved = bring(user, second, replace="true").json()
    assert (saved["data_class"], saved["description"]) == ("local-only", "Tea 😀")
    user.ask(said, chat)
    assert "tidy-up:\nTwo" in script.requests[-1]["messages"][-1]["content"]


def test_a_skill_as_windows_saves_it_is_the_same_skill(user):
    saved = skill_text().replace("\n", "\r\n").encode("utf-8-sig")
    assert bring(user, saved).json()["text"] == skill_text()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"Just words", "must begin with"),
        (skill_text(name="Tidy Up").encode(), "lowercase"),
        (skill_text(description="Use: always").encode(), "Quote any text with a colon"),
        (skill_text().encode("utf-16"), "UTF-8"),
        (zipped({"SKILL.md": skill_text(), "../out": ""}), "leads out"),
        (zipped({"a/SKILL.md": skill_text(), "b/SKILL.md": skill_text()}), "one SKILL.md"),
        (zipped({"SKILL.md": skill_text()})[:60], "cannot be read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_skill_is_refused_with_its_cause(user, content, cause):
    assert cause in error_of(bring(user, content), 400)
    assert user.read("/api/skills")["items"] == []


def test_versions_are_kept_and_a_stale_edit_is_refused(user):
    first = user.act("/api/skills", text=skill_text(body="One"))
    user.act("/api/skills", text=skill_text(body="Two"), base=first["id"])
    stale = user.post("/api/skills", json={"text": skill_text(body="Lost"), "base": first["id"]})
    assert "has changed" in error_of(stale, 409)
    user.act("/api/skills/tidy-up/versions/1/restore")
    versions = user.read("/api/skills/tidy-up/versions")["items"]
    assert [(v["number"], v["text"].split()[-1]) for v in versions] == [
        *((3, "One"), (2, "Two"), (1, "One"))
    ]


def test_shared_skills_come_by_grant_and_leave_a_chat_with_it(install, model):
    freehold = install()
    for name in ("payroll", "recipes"):
        freehold.write(f"skills/{name}/SKILL.md", skill_text(name, f"Steps of {name}."))
    for path in ("stir.sh", ".git/config"):
        freehold.write(f"skills/recipes/{path}", "")
    freehold.write("skills/broken/SKILL.md", "No front matter")
    admin = freehold.start().user(admin=True)
    assert "skills/broken/SKILL.md" in admin.read("/api/skills")["problems"][0]

    def grant(*grants):
        body = {"grants": ["model:main", "skills", *grants]}
        assert admin.put("/api/admin/groups/cooks", json=body).is_success

    grant("skill:recipes")
    cook, script = freehold.user("cooks"), model.script("Done.")
    assert [skill["name"] for skill in cook.read("/api/skills")["items"]] == ["recipes"]
    chat = cook.ask(f"{script.text} $recipes $payroll")["chat_id"]
    assert "Steps of recipes." in (sent := json.dumps(script.requests))
    assert "Steps of payroll." not in sent

    grant()
    cook.ask(later := model.script("Done."), chat)
    assert "recipes" not in later.requests[0]["messages"][0]["content"]

    admin.act("/api/skills", text=skill_text("recipes", "My way."))
    assert admin.read("/api/skills/recipes")["files"] == ["stir.sh"]
    copied = admin.act("/api/skills", text=skill_text("soups"), copy_of="recipes")
    assert admin.read("/api/skills/soups")["files"] == ["stir.sh"]
    renaming = {"text": skill_text("payroll"), "base": copied["id"]}
    assert "shared skill" in error_of(admin.post("/api/skills", json=renaming), 409)
    assert "shared skill" in error_of(bring(admin, skill_text("payroll").encode()), 409)


def test_a_skill_is_renamed_with_its_files_versions_and_labels(user):
    first = bring(user, zipped({"SKILL.md": skill_text(body="One"), "run.sh": "ls"})).json()
    second = user.act("/api/skills", text=skill_text(), base=first["id"], data_class="local-only")
    user.act("/api/skills", text=skill_text("other", "Untouched"))

    def refusal(name, base=None):
        return error_of(
            user.post("/api/skills", json={"text": skill_text(name), "base": base}), 409
        )

    assert "already have" in refusal("other", second["id"])
    assert "already have" in refusal("other")
    assert "has changed" in refusal("sort-out", first["id"])
    renamed = user.act("/api/skills", text=skill_text("sort-out"), base=second["id"])
    assert (renamed["number"], renamed["data_class"], renamed["untrusted"]) == (
        3,
        "local-only",
        True,
    )
    assert "has changed" in refusal("tidy-up", second["id"])
    assert user.get("/api/skills/tidy-up").status_code == 404
    [found] = user.read("/api/skills", version=first["id"])["items"]
    assert (found["name"], found["files"]) == ("sort-out", ["run.sh"])

    user.act("/api/skills/sort-out/versions/1/restore")
    assert [skill["text"] for skill in user.read("/api/skills")["items"]] == [
        skill_text("other", "Untouched"),
        skill_text("sort-out", "One"),
    ]
    assert len(user.read("/api/skills/sort-out/versions")["items"]) == 4


def test_an_import_onto_a_taken_name_asks(user):
    user.act("/api/skills", text=skill_text(body="Mine"))
    theirs = zipped({"SKILL.md": skill_text(body="Theirs"), "run.sh": "ls"})
    assert "already have a skill named tidy-up" in error_of(bring(user, theirs), 409)
    assert "lowercase" in error_of(bring(user, theirs, name="No: good"), 400)
    assert bring(user, theirs, name="tidy-too").json()["text"] == skill_text("tidy-too", "Theirs")
    assert user.read("/api/skills/tidy-too")["files"] == ["run.sh"]
    assert user.read("/api/skills/tidy-up")["text"] == skill_text(body="Mine")
    assert bring(user, theirs, replace="true").json()["number"] == 2
