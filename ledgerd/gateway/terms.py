"""What one arm's requests are held to."""

from dataclasses import dataclass

from ledgerd.config import Provider


@dataclass(frozen=True)
class Terms:
    provider: Provider
    max_output_tokens: int
    temperature: float | None
    top_p: float | None
    resends: int
    silence_timeout_s: float
    only_tools: frozenset[str] | None = None  # Any others are taken out of each request.

    @property
    def is_openai_itself(self) -> bool:
        return self.provider.hostname.endswith(("api.openai.com", ".openai.azure.com"))
