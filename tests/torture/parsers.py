"""The parsers that we wrote, each with seeds. A target raises only if its parser did what it must not."""

import io
import json
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ledgerd.analysis.report import build_report
from ledgerd.audit.log_checks import Trust
from ledgerd.audit.verify_export import verify_export
from ledgerd.errors import BadInput
from ledgerd.gateway.scrubbing import Scrubber
from ledgerd.gateway.upstream import _Body
from ledgerd.log import notes
from ledgerd.log.chain import Damage, decode_entry
from ledgerd.log.checking import RuleChecker
from ledgerd.log.notes import cosigned_at_s
from ledgerd.registry import installed
from ledgerd.scripted.provider import _event
from ledgerd_contracts import Line, Usage
from ledgerd_contracts.scripted import ScriptedAnswer, ScriptedCall
from ledgerd_plugins import shell, trace_contracts
from ledgerd_plugins.graders import tool_effects
from tests.support.fixtures import FIXTURES
from tests.support.forging import members_of
from tests.support.manual import blocks
from tests.support.shared import DATA
from trialctl.exchange import streams as traces

EXPORT = FIXTURES / "0.1.0/study.zip"
MEMBERS = members_of(EXPORT)
LOG = MEMBERS["events.jsonl"].splitlines()
SIGNER = Ed25519PrivateKey.from_private_bytes(bytes(32))
KEY = notes.VerifierKey("log", SIGNER.public_key().public_bytes_raw())
HEAD = notes.Checkpoint("log", 3, bytes(32))
CONTRACT = blocks("docs/contracts.md", "toml")[0]
SPANS = [
    {"span_id": "a", "name": "run", "kind": "AGENT", "status": "ok", "started_at": 0, "ended_at": 9},
    {"span_id": "b", "parent_span_id": "a", "kind": "TOOL", "tool_name": "Bash", "args": {"command": "git push"}},
]
OTLP = {"traceId": "01", "spanId": "02", "name": "x", "startTimeUnixNano": "1", "status": {"code": 2}}
OTLP["attributes"] = [{"key": "gen_ai.tool.name", "value": {"stringValue": "Bash"}}]
SCRATCH = tempfile.TemporaryDirectory()


def _file(data):
    (file := Path(SCRATCH.name, "input")).write_bytes(data)
    return file


def streams(data):
    for reader in installed().stream_readers.classes.values():
        transcript = reader().read([Line(line) for line in data.split(b"\n") if line.strip()])
        msgspec.json.encode(traces.summary_of(transcript))
        traces.describe_transcript(transcript)
    with suppress(BadInput, trace_contracts.TraceError):
        found = traces.read_trace(_file(data), None)
        spans = tool_effects.annotated(found.spans, tool_effects.actions_of(found.spans, {}, found.changes))
        trace_contracts.evaluate(trace_contracts.load(CONTRACT), spans, run=found.run, complete=found.complete)


def _reply(dialect, chunks, streamed):
    body = _Body(dialect, Scrubber([]), None)
    body.begin(streamed)
    for chunk in chunks:
        body.feed(chunk)
    return body.finish(None)


def events(data):
    """However the bytes are cut up on their way, the answer is the same."""
    for dialect in installed().dialects_of():
        whole = _reply(dialect, [data], not data.startswith(b"{"))
        msgspec.json.decode(msgspec.json.encode(whole.answer), type=type(whole.answer))
        assert whole == _reply(dialect, [data[at : at + 7] for at in range(0, len(data), 7)], not data.startswith(b"{"))


def signed_notes(data):
    text = data.decode(errors="surrogateescape")
    notes.claimed_size(text)
    with suppress(notes.BadNote):
        assert str(notes.VerifierKey.parse(text)) == text
    with suppress(notes.BadNote):
        cosigned_at_s(text, notes.VerifierKey("log", KEY.public_key, notes.COSIGNATURE))
        raise AssertionError("nobody cosigned it")
    with suppress(notes.BadNote):
        assert notes.Checkpoint.open(text, KEY) == HEAD


def exports(data):
    """The input is a whole archive, or a member's name and new content. Nothing but the true claim may pass."""
    name, _, content = data.partition(b"\0")
    if name.decode("latin-1") in MEMBERS:
        with zipfile.ZipFile(written := io.BytesIO(), "w") as archive:
            for each, bytes_ in (MEMBERS | {name.decode(): content}).items():
                archive.writestr(each, bytes_)
        data = written.getvalue()
    with suppress(BadInput):
        found = verify_export(_file(data), Trust(), None)
        assert not found.ok or found.headline == json.loads(MEMBERS["report.json"])["headline"]


def entries(data):
    """One entry is changed, by an owner who can chain and sign the log again."""
    try:
        changed = decode_entry(data)
    except (ValueError, RecursionError):
        return
    rules = RuleChecker()
    rules.read(data if seq == changed.seq else line for seq, line in enumerate(LOG))
    with suppress(Damage):
        rules.check()
        rules.check_end(len(LOG))
        for plan in rules.state.plans.values():
            with suppress(BadInput):
                build_report(rules.state, plan, "", None)


def contracts(data):
    with suppress(trace_contracts.ContractError):
        document = trace_contracts.load(data.decode(errors="replace"))
        trace_contracts.lint(document)
        trace_contracts.explain(document)
        assert 0 <= trace_contracts.evaluate(document, SPANS).score <= 1


def commands(data):
    assert shell.classify(data.decode(errors="replace")).effect in ("read-only", "mutates", "unknown")


def _answers():
    for form in (each.scripted for each in installed().dialects_of()):
        for call in (None, ScriptedCall("Bash", {"command": "ls"})):
            speech = ScriptedAnswer("1", "m", "yes", Usage(3, 4, 5, 6), False, False, call)
            yield b"".join(map(_event, form.events(speech)))
            yield json.dumps(form.whole(speech)).encode()


def _shared(pattern):
    return [each.read_bytes() for each in sorted(DATA.glob(pattern))]


def _shared_field(name, field):
    return [json.loads(line)[field] for data in _shared(name) for line in data.splitlines()]


SEEDS = {
    streams: [
        json.dumps(SPANS).encode(),
        json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [OTLP]}]}]}).encode(),
        *(each for each in _shared("captures/*/*.jsonl") if len(each) < 8000),
    ],
    events: list(_answers()),
    signed_notes: [HEAD.sign(SIGNER).encode(), str(KEY).encode()],
    exports: [
        EXPORT.read_bytes(),
        *(name.encode() + b"\0" + data for name, data in MEMBERS.items() if "/" not in name),
    ],
    entries: LOG,
    contracts: [
        CONTRACT.encode(),
        *(json.dumps(each).encode() for each in _shared_field("trace-contracts.jsonl", "contract")),
    ],
    commands: [
        b"cd a && git commit -m x | tee $(ls)",
        *(each.encode() for each in _shared_field("shell-commands.jsonl", "command")),
    ],
}
TARGETS = {each.__name__: each for each in SEEDS}
