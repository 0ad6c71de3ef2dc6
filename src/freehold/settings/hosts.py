"""Patterns for hosts: a name, `*.suffix`, an address or a range, with a port or without."""

import ipaddress
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import AfterValidator

Address = ipaddress.IPv4Address | ipaddress.IPv6Address

_WITH_PORT = re.compile(r"(?:\[(.+)\]|([^:]+)):(\d{1,5})")
_NAME = re.compile(r"(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*")


@dataclass(frozen=True)
class HostPattern:
    host: str | ipaddress.IPv4Network | ipaddress.IPv6Network
    port: int | None

    @classmethod
    def parse(cls, text: str) -> Self:
        host, port = text.lower(), None
        if found := _WITH_PORT.fullmatch(host):
            host, port = found[1] or found[2], int(found[3])
        with suppress(ValueError):
            return cls(ipaddress.ip_network(host.strip("[]"), strict=False), port)
        if not _NAME.fullmatch(host := host.removesuffix(".")):
            raise ValueError("must be a host, such as nas.lan, *.lan:8123 or 192.168.1.0/24")
        return cls(host, port)

    def matches(self, host: str, port: int) -> bool:
        host = host.lower().removesuffix(".")
        if self.port not in (None, port):
            return False
        if isinstance(self.host, str):
            return host.endswith(self.host[1:]) if self.host[0] == "*" else host == self.host
        try:
            return ipaddress.ip_address(host) in self.host
        except ValueError:
            return False


def _check(text: str) -> str:
    HostPattern.parse(text)
    return text


Host = Annotated[str, AfterValidator(_check)]
