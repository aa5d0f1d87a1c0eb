"""Points a rehearsal's arms and judges at a scripted provider of its own."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

import msgspec

from ledgerd.config import Provider
from ledgerd.scripted.provider import ScriptedProvider
from ledgerd.scripted.script import Script
from ledgerd.study.panel import Panel
from ledgerd.study.trial import Trial


@dataclass(frozen=True)
class Stage:
    """With no address, it leaves everything as it is."""

    address: str | None

    def trial(self, trial: Trial) -> Trial:
        arms = [
            replace(arm, terms=replace(arm.terms, provider=self._provider(arm.terms.provider))) for arm in trial.arms
        ]
        return replace(trial, arms=arms)

    def panel(self, panel: Panel) -> Panel:
        return {
            name: replace(each, provider=each.provider and self._provider(each.provider))
            for name, each in panel.items()
        }

    def _provider(self, provider: Provider) -> Provider:
        if self.address is None:
            return provider
        base_url = f"{self.address}/v1" if provider.api == "openai" else self.address
        return msgspec.structs.replace(provider, base_url=base_url, proxy=None)


@asynccontextmanager
async def stage_for(script: Script | None) -> AsyncIterator[Stage]:
    if script is None:
        yield Stage(None)
        return
    provider = ScriptedProvider(script)
    try:
        yield Stage(await provider.start())
    finally:
        await provider.stop()
