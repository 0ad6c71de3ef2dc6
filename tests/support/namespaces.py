"""Network namespaces that are each joined to this one by a link that can be cut."""

import subprocess

#: The start of a command line. What follows it has a network and processes of its own, so the
#: machine's are never touched, and all that it makes or starts ends with it.
IN_ISOLATION = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
IN_ISOLATION += ["sh", "-ec", 'mount -t tmpfs tmpfs /run; ip link set lo up; exec "$@"', "sh"]

_ROUTE_LOOPBACK = "echo 1 > /proc/sys/net/ipv4/conf/all/route_localnet"


class Namespace:
    """It has no loopback. Its 127.0.0.1 lies across the link, where the tests' servers listen."""

    def __init__(self, number):
        assert not _run("ip route show default"), "This would change the real network."
        self.name, subnet = f"worker{number}", f"10.77.{number}"
        #: The start of a command line that runs in the namespace.
        self.enter = ["nsenter", f"--net=/run/netns/{self.name}"]
        _run(f"""
            ip netns add {self.name}
            ip link add {self.name} type veth peer name eth0 netns {self.name}
            ip address add {subnet}.1/30 dev {self.name}
            ip link set {self.name} up
            {_ROUTE_LOOPBACK}
        """)
        inside = f"""
            ip address add {subnet}.2/30 dev eth0
            ip link set eth0 up
            ip route add default via {subnet}.1
            {_ROUTE_LOOPBACK}
            echo 1 > /proc/sys/net/ipv4/ip_nonlocal_bind
        """
        _run(inside, self.enter)

    def cut(self):
        """Lose every packet in both directions. No connection is told."""
        _run(f"ip link set {self.name} down")

    def mend(self):
        _run(f"ip link set {self.name} up")

    def is_sending_to(self, port):
        """Return whether the kernel has unsent data for that port, which outlasts its process."""
        sockets = _run(f"ss --tcp --numeric --no-header dport = :{port}", self.enter)
        return any(int(line.split()[2]) for line in sockets.splitlines())

    def close(self):
        _run(f"ip link delete {self.name}; ip netns delete {self.name}")


def _run(script, prefix=()):
    return subprocess.check_output([*prefix, "sh", "-ec", script], text=True)
