"""The check that every connection passes: first the name, then each address that it resolves to."""

import contextlib
import ipaddress
import os
import socket
from typing import NamedTuple

import anyio
from anyio.abc import SocketStream

from roder_api.errors import Failed
from roder_kernel.effects import Effect
from roder_kernel.gate import Call
from roder_kernel.hosts import canonical_host, endpoint, is_public

CONNECT_SECONDS = 15.0


class Destination(NamedTuple):
    host: str
    port: int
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
    for address in addresses if call.gate.policy.rules.deny else ():
        effect = Effect("network", endpoint(address, port), private=private)
        if any(rule.restricts(effect) for rule in call.gate.policy.rules.deny):
            raise call.refuse(effect, call.decide(effect))
    return Destination(host, port, addresses, private)


async def connect(destination: Destination) -> SocketStream:
    reason = ""
    for attempt, address in enumerate(destination.addresses, 1):
        try:
            # A host's IPv6 addresses may swallow packets, so only the last address gets the full time.
            with anyio.fail_after(CONNECT_SECONDS if attempt == len(destination.addresses) else 3):
                return await anyio.connect_tcp(address, destination.port)
        except OSError as error:
            code = getattr(error.__cause__, "errno", None)
            reason = os.strerror(code) if code else str(error) or "it timed out"
    raise Failed(f"could not connect to {endpoint(destination.host, destination.port)}: {reason}", "network")


async def resolve(host: str, port: int) -> list[str]:
    with contextlib.suppress(ValueError):
        return [str(ipaddress.ip_address(host))]
    try:
        answers = await anyio.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise Failed(f"cannot find the host {host}: {error}", "network") from None
    return list(dict.fromkeys(answer[4][0] for answer in answers))
