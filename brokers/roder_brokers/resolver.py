"""The check that every connection passes: first the name, then each address that it resolves to."""

import contextlib
import ipaddress
import socket
from typing import NamedTuple

import anyio

from roder_api.errors import Failed
from roder_kernel.effects import Effect
from roder_kernel.gate import Call
from roder_kernel.hosts import canonical_host, endpoint, is_public


class Destination(NamedTuple):
    host: str
    addresses: list[str]
    """Connect to these and no others: resolving again could give a different answer."""
    private: bool


async def permitted(call: Call, host: str, port: int, *, from_command: bool = False) -> Destination:
    """A name is looked up only once it is permitted, since the look-up itself sends data out."""
    try:
        host = canonical_host(host)
    except ValueError as error:
        raise Failed(f"bad host: {error}", "invalid") from None
    if not 0 < port < 65536:
        raise Failed(f"bad port: {port}", "invalid")
    target, named_private = endpoint(host, port), not is_public(host)
    await call.authorize(Effect("network", target, private=named_private, from_command=from_command))
    addresses = await resolve(host, port)
    private = not all(map(is_public, addresses))
    if private and not named_private:
        await call.authorize(Effect("network", target, private=True, from_command=from_command))
    for address in addresses:
        effect = Effect("network", endpoint(address, port), private=private)
        if any(rule.restricts(effect) for rule in call.gate.policy.rules.deny):
            raise call.refuse(effect, call.decide(effect))
    return Destination(host, addresses, private)


async def resolve(host: str, port: int) -> list[str]:
    with contextlib.suppress(ValueError):
        return [str(ipaddress.ip_address(host))]
    try:
        answers = await anyio.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise Failed(f"cannot find the host {host}: {error}", "network") from None
    return list(dict.fromkeys(answer[4][0] for answer in answers))
