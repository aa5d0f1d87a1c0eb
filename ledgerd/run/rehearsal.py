"""Points a trial at a scripted provider of its own."""

import dataclasses
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import msgspec

from ledgerd.scripted.provider import ScriptedProvider
from ledgerd.study.arms import Arm
from ledgerd.study.trial import Trial


@asynccontextmanager
async def staged(trial: Trial) -> AsyncIterator[Trial]:
    """Gives a paid trial back as it is."""
    if trial.script is None:
        yield trial
        return
    provider = ScriptedProvider(trial.script)
    address = await provider.start()
    try:
        yield dataclasses.replace(trial, arms=[_pointed_at(address, arm) for arm in trial.arms])
    finally:
        await provider.stop()


def _pointed_at(address: str, arm: Arm) -> Arm:
    base_url = f"{address}/v1" if arm.terms.provider.api == "openai" else address
    provider = msgspec.structs.replace(arm.terms.provider, base_url=base_url, proxy=None)
    return dataclasses.replace(arm, terms=dataclasses.replace(arm.terms, provider=provider))
