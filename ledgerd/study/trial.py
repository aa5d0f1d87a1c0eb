"""A draft joined with the daemon's plugins and providers: all that is needed to run it."""

from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from ledgerd.analysis import ANALYSIS_VERSION
from ledgerd.config import Config
from ledgerd.core.governance import MAX_UNITS
from ledgerd.core.pricing import FREE_TIERS
from ledgerd.errors import BadInput, KeyPath
from ledgerd.gateway.prices import find_price
from ledgerd.money import decimal_text
from ledgerd.registry import Registry
from ledgerd.scripted.script import Script
from ledgerd.study.arms import Arm, resolve_arm
from ledgerd.study.draft import Draft, digest_of
from ledgerd.study.pieces import OwnText, own_texts
from ledgerd.study.plugin_settings import require_name, setup_errors, split_settings
from ledgerd.study.settings import GraderSection, Table
from ledgerd.study.trees import require_placeable
from ledgerd_contracts import Case, Grader, Mode
from ledgerd_contracts.plans import Analysis, Design, GraderDesign
from ledgerd_contracts.prices import Price

MAX_ARMS = 32
MAX_GRADERS = 64

Prices = dict[tuple[str | None, str], Price]


@dataclass(frozen=True)
class Trial:
    design: Design
    draft: Draft
    script: Script | None
    arms: list[Arm]
    graders: dict[str, Grader[Any]]
    own_texts: list[OwnText]

    def foreign_lines(self, arm: int) -> dict[str, str]:
        """Each line that only one other arm has, with that arm's name."""
        others = [(each.design.name, own) for each, own in zip(self.arms, self.own_texts, strict=True)]
        return {line: name for name, own in others[:arm] + others[arm + 1 :] for line in own.lines}

    def listed_prices(self) -> Prices:
        """Today's prices. They are no part of the plan, so correcting one needs no new plan."""
        prices: Prices = {}
        for arm in self.arms:
            provider = arm.design.provider or ""
            for model in arm.design.models:
                price = prices.get((provider, model)) or find_price(provider, arm.terms.provider, model)
                if price is None:
                    message = (
                        f"the model `{model}` has no known price, so its cost cannot be capped. Check the name, "
                        f"or add this under [providers.{provider}] in ledgerd.toml, in USD per million tokens: "
                        f'prices."{model}" = {{ input = 3, output = 15 }}'
                    )
                    raise BadInput(message, key=arm.key("model"))
                prices[provider, model] = price
        return prices

    def prices(self) -> Prices:
        if not self.design.free:
            return self.listed_prices()
        models = [(arm.provider or "", model) for arm in self.design.arms for model in arm.models]
        return {(provider, model): Price(provider, model, FREE_TIERS) for provider, model in models}

    def hold_microusd(self, arm: Arm, case: Case, prices: Prices) -> int:
        if self.design.free or self.design.unmetered:
            return 0
        return arm.hold_microusd(case, prices[arm.design.provider, arm.setup.model])


def resolve(draft: Draft, script: Script | None, config: Config, registry: Registry) -> Trial:
    """Raises BadInput, naming the key or the case at fault."""
    settings = draft.settings
    require_name(settings.name, ("name",))
    _require_sizes(draft)
    require_placeable(draft.trees(), draft.contents)
    arms = [
        resolve_arm(name, settings, overrides, treatment, script is not None, config, registry)
        for (name, overrides), treatment in zip(settings.arms, draft.treatments, strict=True)
    ]
    for arm in arms:
        if arm.host.mode is not arms[0].host.mode:
            message = f"all arms need hosts of one mode, not `{arms[0].host.mode}` and `{arm.host.mode}`."
            raise BadInput(message, key=arm.key("plugin"))
        if arm.design.unmetered != arms[0].design.unmetered:
            raise BadInput("either every arm uses a login or none does.", key=arm.key("login"))
    texts = own_texts(arms, draft)
    graders = [_grader(name, table, draft.cases, registry) for name, table in sorted(settings.graders.items())]
    if not any(design.required for design, _ in graders):
        raise BadInput("a study needs at least one required grader.", key=("graders",))
    analysis = settings.analysis
    margin = None if analysis.margin is None else decimal_text(analysis.margin)
    design = Design(
        name=settings.name,
        round=settings.round,
        content=draft.digest,
        mode=arms[0].host.mode,
        cases=len(draft.cases),
        repetitions=settings.repetitions,
        seed=settings.seed,
        arms=tuple(
            replace(arm.design, confounded=own.permissions != texts[0].permissions)
            for arm, own in zip(arms, texts, strict=True)
        ),
        graders=tuple(design for design, _ in graders),
        analysis=Analysis(ANALYSIS_VERSION, analysis.scope, decimal_text(analysis.alpha), margin),
        strict=settings.strict,
        runs_study_code=arms[0].host.mode is Mode.AGENT,
        rehearsal=None if script is None else digest_of(script),
    )
    return Trial(design, draft, script, arms, {design.name: grader for design, grader in graders}, texts)


def _require_sizes(draft: Draft) -> None:
    settings = draft.settings
    if not 2 <= len(dict(settings.arms)) == len(settings.arms) == len(draft.treatments) <= MAX_ARMS:
        raise BadInput(f"a study needs 2 to {MAX_ARMS} arms.", key=("arms",))
    if len(settings.graders) > MAX_GRADERS:
        raise BadInput(f"a study can have at most {MAX_GRADERS} graders.", key=("graders",))
    units = len(draft.cases) * settings.repetitions * len(settings.arms)
    if not 0 < units <= MAX_UNITS:
        raise BadInput(f"this study has {units:,} units, and the limit is {MAX_UNITS:,}.", key=("repetitions",))


def _grader(name: str, table: Table, cases: list[Case], registry: Registry) -> tuple[GraderDesign, Grader[Any]]:
    def path_of(key: str) -> KeyPath:
        return ("graders", name)

    require_name(name, path_of(""))
    settings, plugin, options = split_settings(table, GraderSection, registry.graders, path_of)
    with setup_errors(f"the grader `{name}`", path_of):
        grader = plugin(options)
    for index, case in enumerate(cases):
        with setup_errors(f"the grader `{name}`", path_of, case=index):
            grader.check(case)
    return GraderDesign(name, plugin.name, plugin.version, settings.required), grader
