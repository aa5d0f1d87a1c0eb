"""The APIs that the gateway speaks."""

from ledgerd.gateway.chat_completions import ChatCompletions
from ledgerd.gateway.dialect import Dialect
from ledgerd_contracts import Api

DIALECTS: dict[Api, Dialect] = {Api.CHAT_COMPLETIONS: ChatCompletions()}
