"""Skills, their versions, and the proposals that the learning loop makes."""

import asyncio
from typing import Annotated

import sqlalchemy as sa
from fastapi import Path, Request, Response
from pydantic import BaseModel, Field

from freehold.app import App
from freehold.chats.queries import get_chat
from freehold.errors import Conflict, Invalid, NotFound, TooLarge
from freehold.labels import DataClass, Labels
from freehold.learning import proposals
from freehold.learning.proposals import Proposal, Verdict
from freehold.runs.decisions import Principal
from freehold.server import uploads
from freehold.server.api.chats import Started
from freehold.server.downloads import disposition
from freehold.server.requests import Cursor, Id, Input, Starter, TheApp, Title, Who, new_router
from freehold.skills import format, personal
from freehold.skills.personal import Version
from freehold.skills.skills import Skill
from freehold.store.schema import Page

router = new_router("/api", "skills")


class SkillView(BaseModel):
    name: str
    description: str
    #: None for a shared one, which the operator keeps, or a built-in one.
    version: Version | None
    text: str
    files: list[str]


class Listed(Page[SkillView]):
    #: For an admin: what is wrong with shared skills that cannot be used.
    problems: list[str]


class SkillText(Input):
    text: Annotated[str, Field(max_length=format.MAX_CHARACTERS)]
    #: The id of the version that it replaces, and renames if the text has another name.
    base: Title | None = None
    #: For a new skill: the shared one whose files it takes. By default, the one of the same name.
    copy_of: Title | None = None
    data_class: DataClass = "private"


class Decision(Input):
    verdict: Verdict
    digest: Title


def _view(skill: Skill) -> SkillView:
    text = skill.text
    return SkillView(
        name=text.name,
        description=text.description,
        version=skill.version,
        text=text.whole,
        files=skill.paths,
    )


def _get(tx: sa.Connection, app: App, person: Principal, name: str) -> Skill:
    if found := app.skills.of(tx, person.account, person.classes).get(name):
        return found
    raise NotFound("There is no such skill.")


def _shared(tx: sa.Connection, app: App, person: Principal) -> dict[str, Skill]:
    """Return the shared and built-in skills that the person is granted."""
    return app.skills.of(tx, person.account, classes=())


def _class_of(tx: sa.Connection, app: App, person: Principal, proposal: Proposal) -> DataClass:
    return app.chats.labels(tx, person, get_chat(tx, person.account.id, proposal.id)).data_class


@router.get("/skills")
async def list_skills(person: Who, app: TheApp, version: Cursor = None) -> Listed:
    """With the id of a `version`, only the skill that has it, whatever its name is now."""

    def read(tx: sa.Connection) -> Listed:
        held = list(app.skills.of(tx, person.account, person.classes).values())
        if version:
            wanted = personal.by_id(tx, person.account, version)
            held = [one for one in held if one.version and wanted and one.text.name == wanted.name]
        return Listed(
            items=[*map(_view, held)], problems=app.skills.shared()[1] * person.account.admin
        )

    return await app.database.read(read)


@router.post("/skills")
async def save_skill(given: SkillText, person: Who, app: TheApp) -> Version:
    """409 if the skill is no longer at the version `base`, or if the name is another skill's."""

    def save(tx: sa.Connection) -> Version:
        text, shared = format.parse(given.text), _shared(tx, app, person)
        labels, source, files = Labels(data_class=given.data_class), "written", None
        if last := given.base and personal.by_id(tx, person.account, given.base):
            # An edit keeps its class, unless it names a higher one.
            named = given.data_class if "data_class" in given.model_fields_set else "public"
            labels = Labels(data_class=named, untrusted=last.untrusted)
            if last.name != text.name:
                source = f"renamed from {last.name}"
                if text.name in shared:
                    raise Conflict(f"A shared skill is already named {text.name}.")
        elif original := shared.get(given.copy_of or text.name):
            files = original.files
        elif given.copy_of:
            raise NotFound(f"There is no shared skill {given.copy_of}.")
        return personal.save(tx, person.account, text, labels, source, base=given.base, given=files)

    person.require_a_person()
    return await app.database.write(save)


@router.post("/skills/import", openapi_extra=uploads.documented("name", "replace"))
async def import_skill(request: Request, person: Who, app: TheApp) -> Version:
    """A SKILL.md, or a zip of a skill's folder.

    409 if its name is taken. Then give it another `name`, or set `replace` to `true`.
    """
    person.require_a_person()
    async with uploads.received(request) as (upload, form):
        if len(content := await upload.read(format.MAX_BYTES + 1)) > format.MAX_BYTES:
            raise TooLarge(f"A skill has at most {format.MAX_BYTES >> 20} MiB.")
        name, replace = str(form.get("name", "")), str(form.get("replace", "false")).lower()
    if replace not in ("true", "false"):
        raise Invalid("replace: it is true or false.")
    text, files = await asyncio.to_thread(format.unpack, content)
    text = format.renamed(text, name or text.name)

    def save(tx: sa.Connection) -> Version:
        last = personal.current(tx, person.account).get(text.name)
        if last and replace != "true":
            raise Conflict(
                f"You already have a skill named {text.name}. Give the imported one another "
                "name, or replace yours, which is then kept as an earlier version."
            )
        if text.name in _shared(tx, app, person) and replace != "true":
            raise Conflict(
                f"A shared skill is already named {text.name}. Give the imported one another "
                "name, or replace the shared one for yourself."
            )
        labels, base = Labels(data_class="private", untrusted=True), last.id if last else None
        return personal.save(tx, person.account, text, labels, "imported", base=base, given=files)

    return await app.database.write(save)


@router.get("/skills/{name}")
async def get_skill(name: Id, person: Who, app: TheApp) -> SkillView:
    return await app.database.read(lambda tx: _view(_get(tx, app, person, name)))


@router.get("/skills/{name}/export")
async def export_skill(name: Id, person: Who, app: TheApp) -> Response:
    def pack(tx: sa.Connection) -> bytes:
        skill = _get(tx, app, person, name)
        return format.pack(skill.text, skill.files)

    return Response(
        await app.database.read(pack),
        headers=disposition(f"{name}.zip"),
        media_type="application/zip",
    )


@router.get("/skills/{name}/versions")
async def list_versions(name: Id, person: Who, app: TheApp) -> Page[Version]:
    found = await app.database.read(personal.history, person.account, name)
    return Page(items=[version for version in found if version.data_class in person.classes])


@router.post("/skills/{name}/versions/{seq}/restore")
async def restore_version(
    name: Id, seq: Annotated[int, Path()], person: Who, app: TheApp
) -> Version:
    """It comes back as a new version."""

    def restore(tx: sa.Connection) -> Version:
        found = personal.history(tx, person.account, name)
        for old in (v for v in found if v.number == seq and v.data_class in person.classes):
            # It keeps the name that the skill has now.
            text, source = format.renamed(format.parse(old.text), name), f"version {seq}"
            return personal.save(
                tx, person.account, text, old.labels, source, base=found[0].id, given=old
            )
        raise NotFound("There is no such version.")

    person.require_a_person()
    return await app.database.write(restore)


@router.delete("/skills/{name}", status_code=204)
async def delete_skill(name: Id, person: Who, app: TheApp) -> None:
    """With all its versions."""
    person.require_a_person()
    await asyncio.to_thread(
        app.skills.drop, await app.database.write(personal.delete, person.account, name)
    )


@router.post("/chats/{id}/learn")
async def review_chat(id: Id, person: Starter, app: TheApp) -> Started:
    """Start the background review. Its answer is the proposal, or that there is nothing to keep."""
    person.require_a_person()
    return Started(run_id=await app.database.write(app.reviews.start, person, id))


@router.get("/proposals")
async def list_proposals(person: Who, app: TheApp) -> Page[Proposal]:
    """Those that wait for the caller."""

    def read(tx: sa.Connection) -> list[Proposal]:
        pending = proposals.listed(tx, person.account, state="pending")
        return [one for one in pending if _class_of(tx, app, person, one) in person.classes]

    person.require_a_person()
    return Page(items=await app.database.read(read))


@router.get("/proposals/{id}")
async def get_proposal(id: Id, person: Who, app: TheApp) -> Proposal:
    person.require_a_person()
    found = await app.database.read(proposals.get, person.account, id)
    person.require_sight(await app.database.read(_class_of, app, person, found))
    return found


@router.post("/proposals/{id}")
async def settle_proposal(id: Id, given: Decision, person: Who, app: TheApp) -> Proposal:
    """409 if it is settled, was revised since that digest, or its skill has changed."""
    said = given.verdict.capitalize()
    await get_proposal(id, person, app)
    await app.database.write(
        app.reviews.proposals.settle, person, id, given.verdict, given.digest, said
    )
    return await get_proposal(id, person, app)
