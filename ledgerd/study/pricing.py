"""Today's prices for a plan's models. They are no part of the plan, so correcting one needs no new plan."""

from collections.abc import Iterable

from ledgerd.config import Config, configured
from ledgerd.core.pricing import FREE_TIERS, worst_case_microusd
from ledgerd.errors import BadInput, KeyPath
from ledgerd.gateway.prices import find_price
from ledgerd_contracts.plans import Design, GraderDesign
from ledgerd_contracts.prices import Price

Prices = dict[tuple[str | None, str], Price]
_USUAL_MODELS = {"anthropic": "claude-", "openai": "gpt-"}


def listed_price(config: Config, provider: str, model: str, key: KeyPath = ()) -> Price:
    price = find_price(provider, configured(config.providers, provider, (*key[:-1], "provider")), model)
    if price is None:
        others = [name for name, each in config.providers.items() if model.startswith(_USUAL_MODELS[each.api])]
        if others and provider not in others:
            raise BadInput(
                f'`{model}` has no price at `{provider}`. Did you mean provider = "{others[0]}"? If not, add '
                f'prices."{model}" under [providers.{provider}] in ledgerd.toml.',
                key=key,
            )
        raise BadInput(
            f"the model `{model}` has no known price, so its cost cannot be capped. Check the name, "
            f"or add this under [providers.{provider}] in ledgerd.toml, in USD per million tokens: "
            f'prices."{model}" = {{ input = 3, output = 15 }}',
            key=key,
        )
    return price


def run_prices(config: Config, design: Design, graders: Iterable[GraderDesign]) -> Prices:
    return {
        (provider, model): Price(provider, model, FREE_TIERS) if design.free else listed_price(config, provider, model)
        for provider, model in sorted(design.models(graders))
    }


def judges_microusd(graders: Iterable[GraderDesign], prices: Prices) -> int:
    judges = [each.judge for each in graders if each.judge]
    return sum(worst_case_microusd(prices[each.provider, each.model], each.bound) for each in judges)
