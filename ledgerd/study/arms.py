"""An arm with its host, provider and limits worked out."""

from dataclasses import dataclass
from typing import Any

from ledgerd.config import Config
from ledgerd.core.pricing import worst_case_microusd
from ledgerd.errors import BadInput, KeyPath
from ledgerd.gateway.dialect import Unbounded
from ledgerd.gateway.dialects import DIALECTS
from ledgerd.gateway.served import MODEL_NAME
from ledgerd.gateway.terms import Terms
from ledgerd.money import to_microusd
from ledgerd.registry import Registry
from ledgerd.study.draft import Treatment
from ledgerd.study.plugin_settings import require_name, setup_errors, split_settings
from ledgerd.study.settings import ArmSection, HostSection, Table
from ledgerd.study.template import render
from ledgerd.toml import field_names, nearest
from ledgerd_contracts import Case, HostClass, Mode, Setup
from ledgerd_contracts.plans import ArmDesign
from ledgerd_contracts.prices import Price

DEFAULT_MAX_REQUESTS = 200


@dataclass(frozen=True)
class Arm:
    design: ArmDesign
    host: HostClass
    setup: Setup[Any]
    settings: HostSection
    overrides: Table
    treatment: Treatment
    terms: Terms
    makes_one_request: bool

    def key(self, name: str) -> KeyPath:
        return (*_table_of(self.design.name, self.overrides, name), name)

    def prompt(self, case: Case) -> str:
        return render(self.treatment.prompt_template, case)

    def only_request_microusd(self, case: Case, price: Price) -> int | None:
        """The worst case of a one-request host."""
        request = self.host.only_request(self.setup, self.prompt(case))
        if request is None:
            return None
        try:
            return worst_case_microusd(price, DIALECTS[request.api].bound(request.body, self.terms).bound)
        except Unbounded as error:
            raise BadInput(f"this host's request cannot be capped: {error}.", key=self.key("plugin")) from None

    def hold_microusd(self, case: Case, price: Price) -> int:
        if self.design.allowance_microusd is not None:
            return self.design.allowance_microusd
        return self.only_request_microusd(case, price) or 0


def _table_of(arm: str, overrides: Table, key: str) -> KeyPath:
    return ("arms", arm) if key in overrides else ("host",)


def resolve_arm(
    name: str, shared: Table, overrides: Table, treatment: Treatment, strict: bool, config: Config, registry: Registry
) -> Arm:
    def path_of(key: str) -> KeyPath:
        return _table_of(name, overrides, key)

    require_name(name, ("arms", name))
    arm_keys = [key for key in field_names(ArmSection) if key not in shared]
    settings, host, options = split_settings(shared | overrides, HostSection, registry.hosts, path_of, arm_keys)
    is_stub = host.mode is Mode.STUB
    provider_name = host.default_provider if is_stub else settings.provider or host.default_provider
    if provider_name not in config.providers:
        message = f"ledgerd.toml defines no provider `{provider_name}`. {nearest(provider_name, config.providers)}"
        raise BadInput(message, key=(*path_of("provider"), "provider"))
    if not is_stub and not MODEL_NAME.fullmatch(settings.model or ""):
        raise BadInput(f"the host `{host.name}` needs the name of a `model`.", key=(*path_of("model"), "model"))
    provider = config.providers[provider_name]
    setup = Setup(
        options=options,
        instructions=treatment.instructions,
        provider_api=provider.api,
        model=settings.model or "",
        max_output_tokens=settings.max_output_tokens or host.default_max_output_tokens,
        reasoning_effort=settings.reasoning_effort,
    )
    with setup_errors(f"the host `{host.name}`", path_of):
        host.check(setup)
        one_request = host.only_request(setup, "") is not None
    if not (is_stub or one_request) and settings.max_usd_per_attempt is None:
        message = f"the host `{host.name}` makes many requests, so it needs `max_usd_per_attempt`."
        raise BadInput(message, key=path_of("plugin"))
    resends = 0 if strict else settings.resends
    usual_requests = 1 + resends if one_request else DEFAULT_MAX_REQUESTS
    allowance = settings.max_usd_per_attempt
    design = ArmDesign(
        name=name,
        host=host.name,
        host_version=host.version,
        max_output_tokens=setup.max_output_tokens,
        max_requests=0 if is_stub else settings.max_requests_per_attempt or usual_requests,
        provider=None if is_stub else provider_name,
        models=() if is_stub else (setup.model,),
        allowance_microusd=None if allowance is None else to_microusd(allowance),
    )
    # A one-request host does nothing but wait for the provider, so its timeout applies to that.
    silence_s = min(provider.timeout_s, settings.timeout_s) if one_request else provider.timeout_s
    terms = Terms(provider, setup.max_output_tokens, settings.temperature, settings.top_p, resends, silence_s)
    return Arm(design, host, setup, settings, overrides, treatment, terms, one_request)
