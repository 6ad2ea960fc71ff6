"""Host patterns and the address guard. Pure."""

import ipaddress
import re
from functools import lru_cache
from typing import NamedTuple

_NAME = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*")
_ENDPOINT = re.compile(r"(?:\[(?P<v6>[^\]]+)\]|(?P<host>[^:]+))(?::(?P<port>[0-9]{1,5}))?")
LOOPBACK = ("localhost", "127.0.0.1", "::1")


@lru_cache(maxsize=1024)
def canonical_host(host: str) -> str:
    """One spelling for each name or address. Raises ValueError for anything else."""
    host = host.lower().removesuffix(".")
    if ":" in host or re.search(r"(^|\.)([0-9]+|0x[0-9a-f]*)$", host):  # Resolvers read `0x7f.1` as an address.
        address = ipaddress.ip_address(host)
        return str(getattr(address, "ipv4_mapped", None) or address)
    if len(host) > 253 or not _NAME.fullmatch(host):
        raise ValueError(f"{host!r} is not a host name")
    return host


def endpoint(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


@lru_cache(maxsize=1024)
def split_endpoint(text: str) -> tuple[str, int | None]:
    found = _ENDPOINT.fullmatch(text)
    if not found or (found["port"] and not 0 < int(found["port"]) < 65536):
        raise ValueError("write a host, `*.domain` or `host:port`, with no scheme or path")
    return found["v6"] or found["host"], int(found["port"]) if found["port"] else None


@lru_cache(maxsize=1024)
def is_public(host: str) -> bool:
    """False for `localhost` and for loopback, private, link-local and reserved addresses, however wrapped."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host != "localhost" and not host.endswith(".localhost")
    if isinstance(address, ipaddress.IPv6Address):
        embedded = address.ipv4_mapped or address.sixtofour
        if embedded or address in ipaddress.ip_network("64:ff9b::/96"):
            return is_public(str(embedded or ipaddress.IPv4Address(int(address) & 0xFFFFFFFF)))
        if address.is_site_local:
            return False
    return address.is_global and not (address.is_multicast or address.is_reserved)


class HostPattern(NamedTuple):
    host: str
    """A host, `*.domain` for its subdomains, or `*`."""
    port: int | None

    @classmethod
    @lru_cache(maxsize=1024)
    def parse(cls, text: str) -> "HostPattern":
        host, port = split_endpoint(text)
        if host != "*":
            host = "*." * host.startswith("*.") + canonical_host(host.removeprefix("*."))
        return cls(host, port)

    def matches(self, host: str, port: int) -> bool:
        same = self.host == host or (self.host in LOOPBACK and host in LOOPBACK)
        return self.port in (None, port) and (same or (self.host[0] == "*" and host.endswith(self.host[1:])))

    @property
    def exact(self) -> bool:
        """Only an exact `host:port` opens an address that is not public."""
        return self.port is not None and self.host[0] != "*"
