"""httpx over the network broker. Imported only by extensions that ask for it. Internal."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import httpx

from roder_api.errors import Failed

if TYPE_CHECKING:
    from roder_api.network import Reply, ScopedNetwork, SecretRef


class _Body(httpx.SyncByteStream):
    def __init__(self, reply: "Reply") -> None:
        self._reply = reply

    def __iter__(self) -> Iterator[bytes]:
        try:
            yield from self._reply.iter_bytes()
        except Failed as error:
            raise httpx.ReadError(str(error)) from error

    def close(self) -> None:
        self._reply.close()


class BrokeredTransport(httpx.BaseTransport):
    def __init__(self, net: "ScopedNetwork", auth: "SecretRef | None") -> None:
        self._net = net
        self._auth = auth

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        try:
            reply = self._net.request(
                request.method,
                str(request.url),
                headers=request.headers,
                content=request.read(),
                auth=self._auth,
                timeout=request.extensions.get("timeout", {}).get("read") or 60.0,
                stream=True,
            )
        except Failed as error:
            raise httpx.ConnectError(str(error), request=request) from error
        return httpx.Response(reply.status_code, headers=reply.headers, stream=_Body(reply))
