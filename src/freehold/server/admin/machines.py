"""The route that tells an admin whether another machine can join, and what it would lack."""

from typing import Literal

from pydantic import BaseModel

from freehold.machines import records
from freehold.server.requests import AppDep, Caller, new_router

router = new_router("/api/admin", "admin")


class Machines(BaseModel):
    has_postgres: bool
    has_bucket: bool
    #: Workspaces stay in one home until a machine joins, and are then copied to the bucket.
    workspaces: Literal["home", "copying", "bucket"]


@router.get("/machines")
async def get_machines(person: Caller, app: AppDep) -> Machines:
    state = await app.database.read(records.read_sharing)
    return Machines(
        has_postgres=not app.database.is_sqlite,
        has_bucket=bool(app.settings.library.s3),
        workspaces="bucket" if state.is_complete else "copying" if state.has_joiners else "home",
    )
