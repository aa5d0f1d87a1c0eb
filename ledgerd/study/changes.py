"""Says how one plan of a study differs from another."""

from collections.abc import Iterator, Mapping

import msgspec

from ledgerd.study.draft import Draft
from ledgerd_contracts.plans import Design

EXAMPLES = 3


def version_changes(old: Design, new: Design) -> list[str]:
    def versions(design: Design) -> dict[str, str]:
        hosts = {f"the host `{arm.host}`": arm.program_version or arm.host_version for arm in design.arms}
        hosts |= {f"the plugin `{arm.host}`": arm.host_version for arm in design.arms if arm.program_version}
        hosts |= {"the rules": str(design.rules), "the analysis": str(design.analysis.version)}
        return hosts | {f"the grader plugin `{each.plugin}`": each.version for each in design.graders}

    before, after = versions(old), versions(new)
    changed = [name for name in before if after.get(name, before[name]) != before[name]]
    return [f"{name} went from version {before[name]} to {after[name]}" for name in changed]


def content_changes(old: Draft, new: Draft) -> list[str]:
    changes = list(_differences(_as_written(old), _as_written(new), ""))
    if list(dict(old.settings.arms)) != list(dict(new.settings.arms)) and not changes:
        changes.append("the arms are in another order")
    return changes + list(_case_changes(old, new))


def _as_written(draft: Draft) -> dict[str, object]:
    settings = draft.settings
    arms = {
        name: overrides | msgspec.to_builtins(treatment)
        for (name, overrides), treatment in zip(settings.arms, draft.treatments, strict=True)
    }
    return dict(msgspec.to_builtins(settings), arms=arms)


def _differences(old: object, new: object, path: str) -> Iterator[str]:
    if path.endswith(".files"):
        old, new = old or {}, new or {}
    if isinstance(old, Mapping) and isinstance(new, Mapping) and ".files." not in path:
        for key in {**old, **new}:
            yield from _differences(old.get(key), new.get(key), f"{path}.{key}" if path else key)
    elif old is None and new is not None:
        yield f"{path} was added"
    elif new is None and old is not None:
        yield f"{path} was removed"
    elif old != new:
        short = len(f"{old}{new}") <= 60 and ".files." not in path
        yield f"{path} changed from {old!r} to {new!r}" if short else f"{path} changed"


def _case_changes(old: Draft, new: Draft) -> Iterator[str]:
    before, after = ({case.id: case for case in draft.cases} for draft in (old, new))
    kinds = {
        "added": [name for name in after if name not in before],
        "removed": [name for name in before if name not in after],
        "changed": [name for name in after if before.get(name, after[name]) != after[name]],
    }
    for kind, ids in kinds.items():
        if ids:
            more = f" and {len(ids) - EXAMPLES} more" if len(ids) > EXAMPLES else ""
            yield f"cases {kind}: {', '.join(ids[:EXAMPLES])}{more}"
    if before == after and old.cases != new.cases:
        yield "the cases are in another order"
