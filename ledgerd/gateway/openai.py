"""What OpenAI's two APIs share: service tiers, inline images, and input counts that include the cache."""

import msgspec

from ledgerd.gateway.dialect import Json, Tokens, Unbounded, allow_only
from ledgerd.gateway.terms import Terms
from ledgerd_contracts import Usage

# Above the dearest image of any model: gpt-4o-mini counts 2,833 tokens, plus 5,667 for each of 8 tiles.
IMAGE_TOKENS = 50_000


class InputDetails(msgspec.Struct):
    cached_tokens: Tokens | None = None
    cache_write_tokens: Tokens | None = None


def disjoint_usage(input_tokens: int, details: InputDetails | None, output_tokens: int) -> Usage:
    read = (details and details.cached_tokens) or 0
    written = (details and details.cache_write_tokens) or 0
    return Usage(max(0, input_tokens - read - written), output_tokens, read, written)


def inline_image_tokens(url: object) -> int:
    if not (isinstance(url, str) and url.startswith("data:image/")):
        raise Unbounded("it refers to an image that it does not contain")
    return IMAGE_TOKENS


def hold_to_standard_prices(body: Json, terms: Terms) -> None:
    allow_only("service tier", [body.get("service_tier")], (None, "auto", "default", "flex"))
    allow_only("cache lifetime", [(body.get("prompt_cache_options") or {}).get("ttl")], (None, "30m"))
    # Left to itself, the tier follows a project setting that may be dearer than the listed price.
    if terms.is_openai_itself and body.get("service_tier") != "flex":
        body["service_tier"] = "default"
