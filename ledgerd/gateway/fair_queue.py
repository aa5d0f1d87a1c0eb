"""Shares something scarce between studies, so that a large one cannot starve a small one."""

import asyncio
import math
from collections import Counter, deque


class FairQueue:
    """The next turn goes to the waiting plan that holds the fewest, and among equals to the one served longest ago."""

    def __init__(self, at_once: int | None, per_minute: int | None = None) -> None:
        self._at_once = at_once or math.inf
        self._interval_s = 60 / per_minute if per_minute else 0
        self._held: Counter[str] = Counter()
        self._waiting: dict[str, deque[asyncio.Future[None]]] = {}
        self._pause: asyncio.TimerHandle | None = None

    @property
    def held(self) -> int:
        return self._held.total()

    @property
    def waiting(self) -> int:
        return sum(map(len, self._waiting.values()))

    def try_acquire(self, plan: str) -> bool:
        is_free = not (self._waiting or self._pause or self._interval_s) and self.held < self._at_once
        if is_free:
            self._held[plan] += 1
        return is_free

    async def acquire(self, plan: str) -> None:
        turn = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(plan, deque()).append(turn)
        self._grant()
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.release(plan)
            raise

    def release(self, plan: str) -> None:
        self._held -= Counter([plan])
        self._grant()

    def resize(self, at_once: float) -> None:
        self._at_once = at_once
        self._grant()

    def pause(self, seconds: float) -> None:
        """Gives no turn for at least that long."""
        loop = asyncio.get_running_loop()
        if self._pause is None or self._pause.when() < loop.time() + seconds:
            self.forgo_pause()
            self._pause = loop.call_later(seconds, self._end_pause)

    def forgo_pause(self) -> None:
        """For a turn that has just been given, and will send nothing."""
        if self._pause:
            self._pause.cancel()
        self._pause = None

    def _end_pause(self) -> None:
        self._pause = None
        self._grant()

    def _grant(self) -> None:
        while self._waiting and self._pause is None and self.held < self._at_once:
            plan = min(self._waiting, key=self._held.__getitem__)
            turns = self._waiting.pop(plan)
            turn = turns.popleft()
            if turns:
                self._waiting[plan] = turns
            if not turn.cancelled():
                self._held[plan] += 1
                turn.set_result(None)
                if self._interval_s:
                    self.pause(self._interval_s)
