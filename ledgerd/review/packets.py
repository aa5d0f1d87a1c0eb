"""Makes a review's packet and arm map, and checks stored ones against the evidence."""

import secrets
from contextlib import suppress
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from ledgerd.core.review_rules import reviewable_units
from ledgerd.core.state import ReviewState
from ledgerd.log.blobs import BlobSource, WithheldBlob
from ledgerd.review.arm_leaks import ArmLeaks
from ledgerd.review.outputs import Outputs
from ledgerd.study.draft import digest_of
from ledgerd_contracts.reviews import ArmMap, BlindOutput, Packet

ID_LETTERS = "bcdfghjkmnpqrstvwxz"  # No spreadsheet takes these for a number or a date.
ID_LENGTH = 8


class Mismatch(Exception):
    """A review's stored documents are not what the log and the evidence give."""


@dataclass(frozen=True)
class Blinded:
    packet: Packet
    arm_map: ArmMap
    flagged: dict[int, str]  # By unit, with the reason.


def blind(outputs: Outputs, omit_flagged: bool) -> Blinded:
    """Ids are random and outputs are sorted by them, so the order is random too."""
    units: dict[str, int] = {}
    for unit in reviewable_units(outputs.plan):
        while units.setdefault("".join(secrets.choice(ID_LETTERS) for _ in range(ID_LENGTH)), unit) != unit:
            pass
    shown, flagged = _shown(outputs, units)
    kept = tuple(each for each in shown if not (omit_flagged and units[each.id] in flagged))
    packet = Packet(outputs.format, "", outputs.guide, outputs.questions, kept)
    arm_map = ArmMap(secrets.token_hex(16), {each.id: units[each.id] for each in kept})
    return Blinded(replace(packet, digest=digest_of(packet)), arm_map, flagged)


def _shown(outputs: Outputs, units: dict[str, int]) -> tuple[list[BlindOutput], dict[int, str]]:
    shown, leaks = [outputs.blind(unit, output_id) for output_id, unit in sorted(units.items())], ArmLeaks(outputs)
    return shown, {units[each.id]: why for each in shown if (why := leaks.found_in(each, units[each.id]))}


def stored_packet(blobs: BlobSource, review: ReviewState) -> Packet:
    return msgspec.json.decode(blobs.blob(review.packed.packet_blob), type=Packet)


def stored_map(blobs: BlobSource, review: ReviewState) -> ArmMap:
    return msgspec.json.decode(blobs.blob(review.packed.map_blob), type=ArmMap)


def require_true_to_evidence(outputs: Outputs, review: ReviewState, packet: Packet, arm_map: ArmMap) -> None:
    """Raises Mismatch unless raters were shown the frozen guide and each unit's own output."""
    if not packet.digest == review.packed.packet == digest_of(replace(packet, digest="")):
        raise Mismatch("the packet is not the one that the log commits to")
    if (packet.guide, packet.questions, packet.disputes) != (outputs.guide, outputs.questions, {}):
        raise Mismatch("the packet's guide or questions are not the frozen ones")
    units = set(arm_map.units.values())
    is_whole = [each.id for each in packet.outputs] == sorted(arm_map.units) and len(units) == len(packet.outputs)
    if not is_whole or not units <= set(reviewable_units(outputs.plan)):
        raise Mismatch("the arm map does not pair the packet's outputs with the plan's units")
    for output in packet.outputs:
        with suppress(WithheldBlob):
            if output != outputs.blind(arm_map.units[output.id], output.id):
                raise Mismatch(f"the output {output.id} is not what the evidence of its unit gives")


def require_only_flagged_omitted(outputs: Outputs, review: ReviewState, arm_map: ArmMap) -> None:
    absent = set(reviewable_units(outputs.plan)) - set(arm_map.units.values())
    with suppress(WithheldBlob):
        _, flagged = _shown(outputs, {str(unit): unit for unit in absent})
        if review.packed.omitted and len(flagged) < review.packed.flagged:
            raise Mismatch("an output that gives nothing away was left out of the packet")
