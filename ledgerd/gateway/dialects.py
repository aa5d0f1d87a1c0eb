"""The APIs that the gateway speaks."""

from ledgerd.gateway.chat_completions import ChatCompletions
from ledgerd.gateway.dialect import Dialect
from ledgerd.gateway.messages import Messages
from ledgerd.gateway.responses import Responses
from ledgerd_contracts import Api

DIALECTS: dict[Api, Dialect] = {
    Api.CHAT_COMPLETIONS: ChatCompletions(),
    Api.MESSAGES: Messages(),
    Api.RESPONSES: Responses(),
}
