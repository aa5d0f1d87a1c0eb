"""Plays a script's weather. One seed gives the same faults to the same requests, counted as they arrive."""

import random
import time
from collections import Counter

from ledgerd.scripted.script import Script, Spell


class Weather:
    def __init__(self, script: Script) -> None:
        self._spells, self._random = script.weather, random.Random(script.seed)
        self._arrived = 0
        self._requests_left: Counter[int] = Counter()
        self._ends_s: dict[int, float] = {}

    def for_next_request(self) -> Spell | None:
        now, on = time.monotonic(), []
        for index, spell in enumerate(self._spells):
            # Drawn for every spell, so that how long one lasts does not shift the others.
            begins = self._random.random() < (spell.chance or 0) or spell.after == self._arrived
            if begins and spell.seconds:
                self._ends_s[index] = now + spell.seconds
            elif begins:
                self._requests_left[index] = spell.requests or 1
            if self._requests_left[index] > 0 or now < self._ends_s.get(index, now):
                on.append(spell)
            self._requests_left[index] -= 1
        self._arrived += 1
        return on[0] if on else None
