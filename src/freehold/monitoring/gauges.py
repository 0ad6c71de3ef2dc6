"""Gauges that are read at each scrape. Those of the installation are alike in all processes."""

import asyncio
import shutil
from collections.abc import Mapping
from importlib.metadata import version
from typing import get_args

from prometheus_client import CollectorRegistry, Gauge

from freehold.app import App
from freehold.cluster.nodes import Role
from freehold.monitoring.survey import survey


async def gauges(app: App) -> CollectorRegistry:
    registry = CollectorRegistry()

    def one(name: str, meaning: str, value: float) -> None:
        Gauge(f"freehold_{name}", meaning, registry=registry).set(value)

    def each(name: str, meaning: str, label: str, values: Mapping[str, float]) -> None:
        gauge = Gauge(f"freehold_{name}", meaning, [label], registry=registry)
        for key, value in values.items():
            gauge.labels(key).set(value)

    each("build_info", "The version of this process.", "version", {version("freehold"): 1})
    loads = {name: app.model_scheduler.load(model) for name, model in app.catalogue.models.items()}
    each("model_calls_working", "In flight.", "model", {m: n for m, (n, _) in loads.items()})
    each("model_calls_waiting", "In line.", "model", {m: n for m, (_, n) in loads.items()})
    one("sandbox_up", "Whether commands can run here.", not app.sandbox.problem)
    faults = (await app.policy.current()).faults or app.policy.problem
    one("policy_valid", "Whether the policy is in force as it is written.", not faults)
    disk = await asyncio.to_thread(shutil.disk_usage, app.home)
    one("disk_free_bytes", "On the home's disk.", disk.free)

    found = await app.database.read(survey)
    roles = {role: sum(node.role == role for node in found.nodes) for role in get_args(Role)}
    each("installation_nodes", "Processes that have not been given up.", "role", roles)
    silence = max((node.silent_ms for node in found.nodes), default=0) / 1000
    each("installation_runs", "Unfinished runs.", "state", found.runs)
    each("installation_outbox_messages", "Undelivered messages.", "status", found.outbox)
    for name, meaning, value in (
        ("node_silence_seconds", "The longest that one has now been silent.", silence),
        ("queue_wait_seconds", "Of the oldest queued interactive run.", found.queued_seconds),
        ("decisions", "Decisions that wait for a person.", found.decisions),
        ("decision_wait_seconds", "Of the oldest of them.", found.decision_seconds),
        ("unknown_outcomes", "Decisions on whether an effect happened.", found.unknown_outcomes),
        ("outbox_wait_seconds", "Of the oldest message still to be sent.", found.outbox_seconds),
        ("dead_letters", "Failed unattended work that nobody dismissed.", found.dead_letters),
        ("paused_schedules", "Schedules that paused themselves.", found.paused_schedules),
        ("spent_today_dollars", "With what is set aside for calls.", found.dollars_today),
        ("daily_cap_dollars", "The setting cloud.day_dollars.", app.settings.cloud.day_dollars),
    ):
        one(f"installation_{name}", meaning, value)
    return registry
