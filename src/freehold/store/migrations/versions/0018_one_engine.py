"""Drop both old queues: the table `holds`, and DBOS's workflows, with its tables on SQLite.

Queued runs are found again from their status when Freehold starts.
"""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"

#: Tables that refer to another come before it.
_OF_DBOS = (
    *("notifications", "workflow_events", "workflow_events_history", "streams", "workflow_input"),
    *("workflow_output", "operation_outputs", "external_objects", "durable_object_state"),
    *("workflow_schedules", "application_versions", "queues", "workflow_status", "dbos_migrations"),
)


def upgrade() -> None:
    op.drop_table("holds")
    op.create_table("silent_nodes", sa.Column("id", sa.Text, primary_key=True))
    if op.get_bind().dialect.name == "sqlite":
        for name in _OF_DBOS:
            op.drop_table(name, if_exists=True)
    elif sa.inspect(op.get_bind()).has_table("workflow_status", schema="dbos"):
        op.execute(
            "UPDATE dbos.workflow_status SET status = 'CANCELLED' "
            "WHERE name = 'advance' AND status IN ('ENQUEUED', 'PENDING')"
        )
