import asyncio
import ipaddress

import pytest

from freehold.errors import Forbidden
from freehold.network.egress import Egress, is_public
from tests.support.installation import eventually
from tests.support.model import calls, shell


@pytest.mark.parametrize(
    "address",
    [
        *("0.0.0.0", "127.0.0.2", "10.1.1.1", "172.16.0.1", "192.168.1.1", "100.64.0.1"),
        *("169.254.1.1", "224.0.0.1", "::", "::1", "fe80::1", "fd00::1", "fec0::1", "ff02::1"),
        *("::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::", "::a00:1"),
    ],
)
def test_what_is_not_public(address):
    assert not is_public(ipaddress.ip_address(address))


def test_what_is_public():
    for address in ("93.184.215.14", "2606:4700::1111", "64:ff9b::5db8:d70e"):
        assert is_public(ipaddress.ip_address(address))


@pytest.mark.parametrize("host", ["localhost", "127.1", "0x7f000001", "2130706433"])
def test_a_host_is_judged_by_its_address_however_it_is_spelt(host):
    with pytest.raises(Forbidden):
        asyncio.run(Egress(["127.0.0.1:81", "*.localhost"]).resolve(host, 80))
    assert "127.0.0.1" in asyncio.run(Egress(["127.0.0.0/8"]).resolve(host, 80))


def three_ways(outside):
    ways = {"plain": "", "tunnel": "--proxytunnel", "direct": "--noproxy '*'"}
    lines = (f"curl -sS {option} {outside.url}/{name}" for name, option in ways.items())
    return shell("; ".join(lines), network=True)


def test_by_default_an_approved_command_cannot_reach_this_machine(install, model, outside):
    user = install(extra="[network]").start().user()
    script = model.script(three_ways(outside), "Done.")
    run = user.decide(user.ask(script), "approve")
    assert not outside.hits
    assert "[127.0.0.1 is not a public address. The operator can list it" in script.results[0]
    assert user.ledger(run["id"], "host.reached") == [
        {"host": "127.0.0.1", "port": outside.server_port, "addresses": []}
    ]


def test_a_listed_host_is_reached_through_the_proxy_only_and_recorded(
    freehold, user, model, outside
):
    run = user.decide(user.ask(model.script(three_ways(outside), "Done.")), "approve")
    assert outside.hits == {"plain": 1, "tunnel": 1}
    assert (
        f"reached   127.0.0.1:{outside.server_port} at 127.0.0.1"
        in freehold.run("explain", run["id"]).stdout
    )


def test_a_command_that_names_its_hosts_reaches_no_other(user, model, outside):
    command = f"curl -sS {outside.url}/a http://localhost:{outside.server_port}/b"
    script = model.script(shell(command, network=True, hosts=["127.0.0.1"]), "Done.")
    user.decide(user.ask(script), "approve")
    assert outside.hits == {"a": 1}
    assert "localhost is not among the hosts" in script.results[0]


def test_a_background_command_is_recorded_while_its_run_waits_and_not_after(
    freehold, user, model, outside
):
    later = "until [ -e {0} ]; do sleep 0.02; done; curl -sS {1}/{0} > {0}.txt; "
    command = later.format("one", outside.url) + later.format(
        "two", f"http://localhost:{outside.server_port}"
    )
    script = model.script(
        shell(command, network=True, wait=0), calls(outside.reach("unused")), "Done."
    )
    waiting = user.decide(user.ask(script), "approve")
    (freehold.workspace(waiting) / "one").touch()
    eventually(lambda: outside.hits["one"])
    run = user.decide(waiting, "deny")
    (freehold.workspace(run) / "two").touch()
    said = freehold.workspace(run) / "two.txt"
    eventually(lambda: said.exists() and "has ended" in said.read_text())
    assert (len(user.ledger(run["id"], "host.reached")), outside.hits) == (1, {"one": 1})
