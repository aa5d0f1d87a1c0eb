"""Generates the JSON Schemas and the OpenAPI file in contracts. `make schemas` writes them."""

import json
import sys
from pathlib import Path
from typing import Any

import msgspec

from ledgerd.log.chain import ENTRY_VERSION, Frame
from ledgerd.server import openapi
from ledgerd.study import settings
from ledgerd_contracts.commands import Authorization
from ledgerd_contracts.entries import EVENT_TYPES
from ledgerd_contracts.exports import ExportHeader
from ledgerd_contracts.plans import Design
from ledgerd_contracts.reports import Report
from ledgerd_contracts.reviews import LabelsFile, Packet

Schema = dict[str, Any]
DIALECT = "https://json-schema.org/draft/2020-12/schema"


def generated() -> dict[str, str]:
    plain = {
        "plan": Design,
        "authorization": Authorization,
        "report": Report,
        "export": ExportHeader,
        "packet": Packet,
        "labels": LabelsFile,
    }
    schemas = {name: msgspec.json.schema(kind) for name, kind in plain.items()} | {"entry": _entry(), "study": _study()}
    files = {f"schemas/{name}.schema.json": {"$schema": DIALECT, **schema} for name, schema in schemas.items()}
    files["openapi.json"] = openapi.document()
    # Python's \Z is every other language's $.
    return {name: json.dumps(each, indent=1).replace("\\\\Z", "$") + "\n" for name, each in files.items()}


def _entry() -> Schema:
    (frame, *bodies), definitions = msgspec.json.schema_components([Frame[dict[str, Any]], *EVENT_TYPES.values()])
    shape = definitions.pop(frame["$ref"].rpartition("/")[2]) | {"title": "Entry"}
    shape["properties"]["v"] = {"const": ENTRY_VERSION}
    choices = [
        {"properties": {"type": {"const": name}, "body": body}} for name, body in zip(EVENT_TYPES, bodies, strict=True)
    ]
    return {**shape, "oneOf": choices, "$defs": definitions}


def _study() -> Schema:
    """Hosts and graders take further keys, which are their plugins' options."""
    kinds = [
        settings.StudyFile,
        settings.HostSection,
        settings.ArmSection,
        settings.GraderSection,
        settings.ReviewSection,
    ]
    (study, host, arm, grader, review), definitions = msgspec.json.schema_components(kinds)
    definitions["HostSection"]["required"] = []  # Each arm may name its own plugin.
    definitions["ReviewSection"]["required"] = ["questions"]  # The guide may be `guide_file`.
    for name in ("StudyFile", "SetupTable", "AnalysisSection", "MedianShiftSection", "QuestionSection"):
        definitions[name]["additionalProperties"] = False
    definitions["StudyFile"]["properties"] |= {
        "host": host,
        "arms": {"type": "object", "minProperties": 2, "additionalProperties": {"allOf": [arm, host]}},
        "graders": {"type": "object", "additionalProperties": grader},
        "review": review,
    }
    return {**study, "$defs": definitions}


if __name__ == "__main__":
    for file, text in generated().items():
        Path(sys.argv[1], file).write_text(text)
