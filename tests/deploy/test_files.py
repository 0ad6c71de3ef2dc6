"""The shipped deployment files agree with the product that they start."""

import re
from ipaddress import ip_network
from pathlib import Path

import pytest
import yaml

from freehold.home import DATABASE_VARIABLE, SECRET_VARIABLE
from freehold.settings import load_settings

DEPLOY = Path(__file__).parents[2] / "deploy"


@pytest.mark.parametrize(
    ("folder", "file", "pattern"),
    [
        ("systemd", "systemd/freehold-.service.d/10-shared.conf", r"TimeoutStopSec=(\d+)"),
        ("compose/single", "compose/common.yaml", r"stop_grace_period: (\d+)s"),
        ("compose/cluster", "compose/common.yaml", r"stop_grace_period: (\d+)s"),
        ("kubernetes", "kubernetes/pod.yaml", r"terminationGracePeriodSeconds: (\d+)"),
    ],
)
def test_the_settings_load_and_nothing_is_killed_while_it_drains(folder, file, pattern):
    allowed = int(re.search(pattern, (DEPLOY / file).read_text())[1])
    assert allowed >= load_settings(DEPLOY / folder).cluster.drain_seconds + 15


@pytest.mark.parametrize("name", ["single", "cluster"])
def test_compose_trusts_its_own_network_and_sets_each_secret(name):
    folder = DEPLOY / "compose" / name
    compose = yaml.safe_load((folder / "compose.yaml").read_text())
    subnets = [
        ip_network(one["subnet"]) for one in compose["networks"]["default"]["ipam"]["config"]
    ]
    assert load_settings(folder).trusted_proxies == subnets
    named = re.findall(r'env = "(\w+)"', (folder / "freehold.toml").read_text())
    joining = {*compose["services"].get("worker", {}).get("environment", ())}
    assert joining == ({DATABASE_VARIABLE, SECRET_VARIABLE} if name == "cluster" else set())
    assert {*named, *joining} == {*compose["services"]["freehold"].get("environment", ())}
