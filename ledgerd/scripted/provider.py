"""The scripted provider's HTTP server. It listens on loopback only."""

import asyncio
import json
import re
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

import msgspec
from aiohttp import web

from ledgerd.registry import installed
from ledgerd.scripted import SCRIPTED_HEADER
from ledgerd.scripted.script import Fault, Rule, Script
from ledgerd.scripted.weather import Weather
from ledgerd_contracts import Usage
from ledgerd_contracts.dialects import Framing
from ledgerd_contracts.scripted import Json, ScriptedAnswer, ScriptedApi, ScriptedCall, ScriptedRequest

ANSWER_TOOL = "StructuredOutput"
BYTES_PER_TOKEN = 4
EXCESS_TOKENS = 100_000
FILE_TOKENS = 1600  # For an image or a PDF, whatever its size.
MAX_REQUEST_BYTES = 64 * 2**20
_FILE = re.compile(rb'(?:"data": ?"|;base64,)[A-Za-z0-9+/=]{100,}+')
_IN_STREAM = {Fault.STREAM_OVERLOADED: 529, Fault.STREAM_RATE_LIMIT: 429}  # With what stands for it outside a stream.


# Told of each request as it arrives: its path, headers and body.
Observer = Callable[[str, Mapping[str, str], Json], None]


class ScriptedProvider:
    def __init__(self, script: Script, observer: Observer | None = None) -> None:
        self.script = script
        self._observer = observer
        self._dialects = installed().dialects_of()
        self._uses: Counter[int] = Counter()
        self._answered = 0
        self.weather = Weather(script)
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self.handle)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)

    async def start(self, port: int = 0) -> str:
        """Returns the server's address, without `/v1`."""
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", port, backlog=1024).start()
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def stop(self) -> None:
        await self._runner.cleanup()

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        speakers = [each for each in self._dialects if each.scripted and each.fields_in_path(request.path) is not None]
        if request.method != "POST" or not speakers or not (form := (dialect := speakers[-1]).scripted):
            return _error(404, "There is no such route.")
        data = await request.clone(client_max_size=MAX_REQUEST_BYTES).read()
        try:
            sent = json.loads(data)
            body = sent | dialect.fields_in_path(request.path)
            question, model = form.read(body), body["model"]
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            return _error(400, f"The request is not valid: {error!r}")
        if self._observer:
            self._observer(request.path, request.headers, sent)
        # A request that the weather spoils uses up no reply's `times`.
        spell = self.weather.for_next_request()
        rule = self._rule_for(question, data, counts=spell is None)
        rule = msgspec.structs.replace(rule, fault=spell.fault) if spell else rule
        await self.pause(rule)
        if refusal := _refusal(rule.fault, request, model, bool(body.get("stream"))):
            return _error(*refusal, spell.retry_after_s if spell else 0)
        size = len(data) + sum(FILE_TOKENS * BYTES_PER_TOKEN - len(each) for each in _FILE.findall(data))
        answer = self._answer(rule, question, model, size, _next_call(rule, question, form))
        if body.get("stream"):
            events = form.events(answer)
            if rule.fault in _IN_STREAM:
                events[len(events) // 2 :] = [form.error_event(rule.fault is Fault.STREAM_RATE_LIMIT)]
            framing = dialect.framing()
            parts = [framing.from_events(_event(each)) for each in events]
            content_type = Framing.content_type if rule.fault is Fault.MALFORMED else framing.content_type
            return await _send(request, content_type, parts, rule.fault)
        whole = json.dumps(form.whole(answer)).encode()
        return await _send(request, "application/json", [whole[:20], whole[20:]], rule.fault)

    async def pause(self, rule: Rule) -> None:
        await asyncio.sleep(rule.delay_s)

    def _rule_for(self, question: ScriptedRequest, data: bytes, counts: bool) -> Rule:
        for rule in self.script.reply:
            matches = rule.if_instructions in question.instructions and rule.if_prompt in question.prompt
            matches &= msgspec.json.encode(rule.if_request)[1:-1] in data
            if matches and (rule.times is None or self._uses[id(rule)] < rule.times):
                self._uses[id(rule)] += counts
                return rule
        return Rule()

    def _answer(
        self, rule: Rule, question: ScriptedRequest, model: str, request_bytes: int, call: ScriptedCall | None
    ) -> ScriptedAnswer:
        self._answered += 1
        said = max(rule.text, json.dumps(call.input), key=len) if call and rule.steps else rule.text
        text = said[: question.max_output_tokens * BYTES_PER_TOKEN] if question.max_output_tokens else said
        output = EXCESS_TOKENS if rule.fault is Fault.EXCESS_USAGE else -(-len(text) // BYTES_PER_TOKEN)
        return ScriptedAnswer(
            id=f"scripted{self._answered}",
            model="another-model" if rule.fault is Fault.WRONG_MODEL else rule.served_as or model,
            text=text,
            usage=None
            if rule.fault is Fault.NO_USAGE
            else rule.usage or Usage(request_bytes // BYTES_PER_TOKEN, output),
            hit_output_limit=rule.fault is Fault.OUTPUT_LIMIT or text != said,
            refused=rule.fault is Fault.REFUSAL,
            call=call if text == said else None,
        )


def _next_call(rule: Rule, question: ScriptedRequest, form: ScriptedApi) -> ScriptedCall | None:
    if rule.steps and (rule.forever or question.steps_taken < len(rule.steps)):
        step = rule.steps[question.steps_taken % len(rule.steps)]
        if step.skill:
            return replace(form.skill_call(step.skill), said=step.say)
        return replace(
            form.shell_call(step.shell) if step.shell else ScriptedCall(step.tool, step.input), said=step.say
        )
    # Claude Code takes an answer to a schema through this tool.
    if ANSWER_TOOL in question.tools and question.steps_taken == len(rule.steps):
        with suppress(ValueError):
            return ScriptedCall(ANSWER_TOOL, msgspec.json.decode(rule.text, type=Json))
    return None


def _refusal(fault: Fault | None, request: web.BaseRequest, model: str, streamed: bool) -> tuple[int, str] | None:
    """The status and message of a fault that comes in place of an answer."""
    match fault:
        case Fault.KEY_REJECTED:
            key = next(filter(None, map(request.headers.get, ("X-Api-Key", "X-Goog-Api-Key", "Authorization"))), None)
            return 401, f"Incorrect API key provided: {key}"
        case Fault.NO_CREDIT:
            return 400, "Your credit balance is too low to access the API."
        case Fault.RETIRED_MODEL:
            return 404, f"The model `{model}` has been retired."
    status = _IN_STREAM.get(fault) if fault and not streamed else None
    return (int(status or fault), f"Scripted fault {fault}.") if fault and (status or fault.isdigit()) else None


def _error(status: int, message: str, retry_after_s: int | None = 0) -> web.Response:
    body = {"type": "error", "error": {"type": "scripted_fault", "message": message}}
    retry_after = {} if retry_after_s is None else {"Retry-After": str(retry_after_s)}
    return web.json_response(body, status=status, headers={SCRIPTED_HEADER: "1", **retry_after})


def _event(event: Json | str) -> bytes:
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


async def _send(
    request: web.BaseRequest, content_type: str, parts: list[bytes], fault: Fault | None
) -> web.StreamResponse:
    response = web.StreamResponse(headers={SCRIPTED_HEADER: "1", "Content-Type": content_type})
    if fault is Fault.MALFORMED:
        parts = [b"data: {not json\n\n"]
    try:
        await response.prepare(request)
        for part in parts[:1] if fault is Fault.CUT_STREAM else parts:
            await response.write(part)
    except ConnectionError:
        return response
    if fault is Fault.CUT_STREAM and request.transport:
        request.transport.close()
    return response
