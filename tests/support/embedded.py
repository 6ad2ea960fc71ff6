"""The app-server inside the test's process, for what the CLI cannot do: approve, steer and load test extensions."""

import contextlib
import textwrap

import anyio

from roder_server.server import embedded
from roder_server.setup import Setup
from support.model import say


def extension(roder, code, capabilities="", name="trial"):
    folder = roder.root / "extensions" / name
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "roder-extension.toml").write_text(
        f'id = "com.example.{name}"\nversion = "0.1.0"\napi_version = "v1"\nmodule = "{name}"\n'
        f"[capabilities]\n{textwrap.dedent(capabilities)}"
    )
    (folder / f"{name}.py").write_text("from roder_api import *\n" + textwrap.dedent(code))
    return str(folder)


class Conversation:
    def __init__(self, client, thread_id, model):
        self.client, self.thread_id, self.model = client, thread_id, model
        self.heard = []

    async def request(self, method, **params):
        return await self.client.request(method, {"threadId": self.thread_id, **params})

    async def start(self, *steps):
        self.model.script(*steps, say("done"))
        return (await self.request("turn/start", input=[{"type": "text", "text": "go"}]))["turnId"]

    async def until(self, method):
        with anyio.fail_after(120):
            while True:
                self.heard.append(await self.client.receive())
                if self.heard[-1].method == method:
                    return self.heard[-1].params
                assert self.heard[-1].method != "turn/completed", self.heard[-1]

    async def finish(self):
        turn = (await self.until("turn/completed"))["turn"]
        assert turn["status"] == "completed", turn
        return self.model.results

    async def play(self, *steps):
        await self.start(*steps)
        return await self.finish()


@contextlib.asynccontextmanager
async def conversation(roder, *extensions, mode="bypass", attended=False):
    setup = Setup(str(roder.workspace), roder.env, mode=mode, extensions=extensions)
    async with embedded(setup, attended=attended) as client:
        thread = (await client.request("thread/start"))["thread"]
        yield Conversation(client, thread["id"], roder.model)


async def play(roder, extensions, *steps, mode="bypass"):
    async with conversation(roder, *extensions, mode=mode) as talk:
        return await talk.play(*steps)
