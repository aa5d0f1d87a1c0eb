"""The scripted provider on a thread of the test process, with its own record of what reached it."""

import asyncio
import threading
from dataclasses import dataclass

import msgspec

from ledgerd.scripted import SCRIPTED_HEADER
from ledgerd.scripted.provider import ScriptedProvider
from ledgerd.scripted.script import Script
from ledgerd.scripted.weather import Weather
from tests.support.waiting import wait_until


@dataclass
class Seen:
    path: str
    headers: dict
    body: dict


class Provider(ScriptedProvider):
    def __init__(self):
        super().__init__(Script(), lambda path, headers, body: self.seen.append(Seen(path, dict(headers), body)))
        self.seen = []
        self.hold_after = None
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.address = asyncio.run_coroutine_threadsafe(self.start(), self._loop).result()

    def replies(self, *rules, weather=(), seed=0):
        self.script = msgspec.convert({"reply": rules, "weather": weather, "seed": seed}, Script)
        self.weather = Weather(self.script)
        self._uses.clear()

    async def pause(self, rule):
        number = len(self.seen)
        while self.hold_after is not None and number > self.hold_after:
            await asyncio.sleep(0.01)
        await super().pause(rule)

    def wait_for(self, requests):
        wait_until(lambda: len(self.seen) >= requests)

    def release(self):
        self.hold_after = None

    def close(self):
        self.release()
        asyncio.run_coroutine_threadsafe(self.stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)


class Unmarked(Provider):
    """Passes for a real provider, for what a rehearsal can never give."""

    async def start(self, port=0):
        async def unmark(request, response):
            response.headers.popall(SCRIPTED_HEADER, None)

        self._runner.app.on_response_prepare.append(unmark)
        return await super().start(port)
