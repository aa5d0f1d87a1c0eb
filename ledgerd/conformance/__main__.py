"""The kit's own process. Its arguments are the plugin's name and a file for the findings."""

import asyncio
import os
import sys
from pathlib import Path

import msgspec

from ledgerd.conformance.checks import Check
from ledgerd.conformance.graders import check_grader
from ledgerd.conformance.hosts import check_host
from ledgerd.conformance.side_effects import SideEffects
from ledgerd.errors import BadInput
from ledgerd.registry import Registry
from ledgerd.study.settings import LATER_HOST_KEYS, ArmSection, GraderSection, HostSection
from ledgerd.text.toml import field_names, nearest
from ledgerd_contracts import Options


def _own_keys(kind: str, options: type[Options], *sections: type[msgspec.Struct]) -> Check:
    taken = sorted(
        {name for each in sections for name in field_names(each)} & {*field_names(options)} - LATER_HOST_KEYS
    )
    detail = (
        f"ledgerd takes `{', '.join(taken)}` for itself, so it would never arrive"
        if taken
        else "none is ledgerd's own key"
    )
    return Check(kind, "options", "failed" if taken else "ok", detail)


async def _checks(name: str) -> list[Check]:
    side_effects, found = SideEffects(), []
    registry = Registry()
    side_effects.is_importing = False
    if host := registry.hosts.classes.get(name):
        found += [
            _own_keys("host", host.options_type, HostSection, ArmSection),
            *await check_host(host, registry, side_effects),
        ]
    side_effects.package = None
    if grader := registry.graders.classes.get(name):
        found += [_own_keys("grader", grader.options_type, GraderSection), *await check_grader(grader, registry)]
    if not found:
        hint = nearest(name, {*registry.hosts.classes, *registry.graders.classes})
        raise BadInput(" ".join([f"No host or grader named `{name}` is installed here.", hint, *registry.problems]))
    return found


async def _main(name: str, result: Path) -> None:
    try:
        result.write_bytes(msgspec.json.encode(await _checks(name)))
    except BadInput as error:
        result.write_bytes(msgspec.json.encode(str(error)))
    os._exit(0)  # A faulty host may have left a task that never ends.


asyncio.run(_main(sys.argv[1], Path(sys.argv[2])))
