"""The network broker: streamed HTTP for guests. Each request and each redirect is checked on its own."""

import contextlib
import os
import ssl
from collections.abc import AsyncIterator, Iterator
from functools import cache
from itertools import count
from typing import Any
from urllib.parse import SplitResult, quote, urljoin, urlsplit

import anyio
import httpcore

from roder_api.errors import Denied, Failed
from roder_brokers.resolver import permitted
from roder_brokers.secrets import SecretsBroker
from roder_kernel import messages as m
from roder_kernel.gate import Call

MAX_REDIRECTS = 5
MAX_OPEN_STREAMS = 16
MAX_BODY_BYTES = 256 * 2**20
MAX_SILENCE_SECONDS = 3600.0
CONNECT_SECONDS = 15.0
# The broker frames the message itself, and asks for a whole, plain body so that it can be scrubbed.
_OURS = {"host", "content-length", "transfer-encoding", "connection", "upgrade", "te", "expect", "accept-encoding"}
_PARTIAL = {"range", "if-range"}


class _Pinned(httpcore.AnyIOBackend):
    """Connects to the addresses that were checked, while TLS still verifies the name."""

    addresses: list[str]

    async def connect_tcp(self, host: str, port: int, *args: Any, **kwargs: Any) -> httpcore.AsyncNetworkStream:
        *others, last = self.addresses
        for address in others:
            with contextlib.suppress(httpcore.ConnectError, httpcore.ConnectTimeout):
                return await super().connect_tcp(address, port, *args, **kwargs)
        return await super().connect_tcp(last, port, *args, **kwargs)


class _Stream:
    def __init__(self, response: httpcore.Response, host: str) -> None:
        self.response = response
        self.host = host
        self.chunks: AsyncIterator[bytes] = response.aiter_stream()
        self.held = b""
        self.size = 0


class NetworkBroker:
    def __init__(self, secrets: SecretsBroker) -> None:
        self._secrets = secrets
        self._pools: dict[object, tuple[httpcore.AsyncConnectionPool, _Pinned]] = {}
        self._numbers = count(1)

    async def request(self, call: Call, request: m.Fetch) -> object:
        if len(call.streams) >= MAX_OPEN_STREAMS:
            raise Failed(f"a call may have {MAX_OPEN_STREAMS} replies open at once", "too_large")
        method, url, body = request.method.upper(), _parse(request.url), request.body
        dropped = _OURS | _PARTIAL if request.secret else _OURS
        headers = {name.lower(): value for name, value in request.headers.items() if name.lower() not in dropped}
        for hop in range(MAX_REDIRECTS + 1):
            response = await self._send(call, request, method, url, headers, body, redirected=hop > 0)
            fields = {self._text(name).lower(): self._text(value) for name, value in response.headers}
            if response.status not in (301, 302, 303, 307, 308) or "location" not in fields:
                break
            await response.aclose()
            previous, url = url, _parse(fields["location"], url.geturl())
            if url[:2] != previous[:2]:
                headers = {name: value for name, value in headers.items() if name not in ("authorization", "cookie")}
            if response.status < 307 and method != "HEAD":
                method, body = "GET", b""
        else:
            raise Failed(f"more than {MAX_REDIRECTS} redirects")
        if request.secret and fields.get("content-encoding", "identity") != "identity":
            raise Failed(f"{url.netloc} sent a compressed reply, which cannot be checked for the secret")
        fields.pop("content-length", None)  # Scrubbing may change it.
        number = next(self._numbers)
        call.streams[number] = _Stream(response, url.netloc)
        return {"status": response.status, "headers": fields, "stream": number}

    async def read(self, call: Call, request: m.AtStream) -> bytes:
        stream: _Stream | None = call.streams.get(request.stream)
        if stream is None:
            raise Failed("that reply is closed", "invalid")
        with _reporting(stream.host):
            async for chunk in stream.chunks:
                stream.size += len(chunk)
                if stream.size > MAX_BODY_BYTES:
                    raise Failed("the reply is over the limit of 256 MiB", "too_large")
                clean, stream.held = self._secrets.scrub_stream(stream.held + chunk)
                if clean:
                    return clean
        rest, stream.held = stream.held, b""
        if not rest:
            await self.close(call, request)
        return rest

    async def close(self, call: Call, request: m.AtStream) -> None:
        if stream := call.streams.pop(request.stream, None):
            await stream.response.aclose()

    async def aclose(self) -> None:
        with anyio.CancelScope(shield=True):
            for pool, _ in self._pools.values():
                await pool.aclose()

    async def _send(
        self,
        call: Call,
        request: m.Fetch,
        method: str,
        url: SplitResult,
        headers: dict[str, str],
        body: bytes,
        *,
        redirected: bool,
    ) -> httpcore.Response:
        port = url.port or (443 if url.scheme == "https" else 80)
        destination = await permitted(call, url.hostname or "", port)
        fields = {"user-agent": "roder", **headers, "host": url.netloc, "accept-encoding": "identity"}
        if body or method in ("POST", "PUT", "PATCH"):
            fields["content-length"] = str(len(body))
        if request.secret:
            with contextlib.suppress(*[Denied] * redirected):  # A redirect elsewhere goes on without the secret.
                name, value = self._secrets.header(call, request.secret, url.scheme, destination.host, port)
                fields[name] = value
        key = (call.extension.folder, url.scheme, destination.host, port, destination.private)
        if key not in self._pools:
            backend, context = _Pinned(), _tls() if url.scheme == "https" else None
            pool = httpcore.AsyncConnectionPool(
                context, max_connections=None, keepalive_expiry=60, network_backend=backend
            )
            self._pools[key] = pool, backend
        pool, backend = self._pools[key]
        backend.addresses = destination.addresses
        silence = request.timeout if 0 < request.timeout < MAX_SILENCE_SECONDS else MAX_SILENCE_SECONDS
        target = quote((url.path or "/") + "?" * bool(url.query) + url.query, safe="%/:=&?~+!$,;'@()*[]")
        with _reporting(url.netloc):
            response = await pool.handle_async_request(
                httpcore.Request(
                    method,
                    httpcore.URL(scheme=url.scheme, host=destination.host, port=port, target=target),
                    headers=[(name.encode(), value.encode()) for name, value in fields.items()],
                    content=body,
                    extensions={"timeout": {"connect": CONNECT_SECONDS, "read": silence, "write": silence}},
                )
            )
        call.resources.push_async_callback(response.aclose)
        return response

    def _text(self, raw: bytes) -> str:
        return self._secrets.scrub(raw).decode(errors="replace")


def _parse(text: str, base: str = "") -> SplitResult:
    try:
        url = urlsplit(urljoin(base, text))
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and "@" not in url.netloc:
            return url
    except ValueError:
        pass
    raise Failed(f"{text[:200]!r} is not an http or https URL with a host and no user name", "invalid")


@cache
def _tls() -> ssl.SSLContext:
    """The system's authorities. A hashed folder is read on demand, which is far quicker than parsing the bundle."""
    paths = ssl.get_default_verify_paths()
    if "SSL_CERT_FILE" not in os.environ and paths.capath and any(n.endswith(".0") for n in os.listdir(paths.capath)):
        return ssl.create_default_context(capath=paths.capath)
    return ssl.create_default_context()


@contextlib.contextmanager
def _reporting(host: str) -> Iterator[None]:
    try:
        yield
    except httpcore.LocalProtocolError:  # Its text would quote the header, which may be the secret.
        raise Failed("the request has a header that HTTP does not allow", "invalid") from None
    except httpcore.TimeoutException:
        raise Failed(f"{host} did not answer in time", "network") from None
    except (httpcore.NetworkError, httpcore.ProtocolError, OSError) as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise Failed(f"the certificate of {host} is not trusted; name its authority in SSL_CERT_FILE") from None
        verb = "connect to" if isinstance(error, httpcore.ConnectError) else "keep the connection to"
        raise Failed(f"could not {verb} {host}: {error or 'it was closed'}", "network") from None
