"""Checks that a plan's stored study is the one that was authorized."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

import msgspec

from ledgerd.audit.log_checks import Verification
from ledgerd.core.state import PlanState
from ledgerd.files import scratch_folder
from ledgerd.log.blobs import BlobSource, DamagedBlob, WithheldBlob
from ledgerd.log.chain import Damage
from ledgerd.plans.stored import Swapped, stored_checkouts, stored_draft, stored_ids, stored_script
from ledgerd.repositories.cache import stored_repositories
from ledgerd.repositories.git import GitError
from ledgerd.repositories.packs import pieces_of
from ledgerd.study.draft import Draft
from ledgerd.study.holdout import first_on_the_wrong_side
from ledgerd.text.figures import decimal_text
from ledgerd_contracts.entries import Frozen
from ledgerd_contracts.files import Tree
from ledgerd_contracts.plans import Design


def check_studies(blobs: BlobSource, plans: Iterable[PlanState], found: Verification, with_text: bool = True) -> None:
    """Raises Damage."""
    with scratch_folder() as scratch:
        for plan in plans:
            try:
                if len(stored_ids(blobs, plan.frozen)) != plan.design.cases:
                    raise Swapped("the ids of its cases")
                unchecked = _check_study(blobs, plan, scratch) if with_text else ["its study and its cases' ids"]
            except DamagedBlob as error:
                raise Damage("blobs", plan.seq, f"is a plan whose {error}") from None
            except (ValueError, RecursionError, GitError) as error:
                raise Damage("blobs", plan.seq, f"names a blob that cannot be read: {error}") from None
            found.notes += [f"In plan {plan.digest[:12]}, this was not checked: {each}." for each in unchecked]


def _check_study(blobs: BlobSource, plan: PlanState, scratch: Path) -> list[str]:
    """Gives what could not be checked, and why."""
    frozen = plan.frozen
    unchecked: list[str] = []

    @contextmanager
    def checking(part: str) -> Iterator[None]:
        try:
            yield
        except WithheldBlob as error:
            unchecked.append(f"{part}, since {error}")

    with checking("its settings, cases, arms and files"):
        draft = stored_draft(blobs, frozen)
        _check_design(frozen.design, draft)
        unchecked += _check_files(blobs, draft.trees(), frozen.file_blobs, "its files")
        with checking("its repositories"):
            unchecked += _check_repositories(blobs, frozen, draft, scratch)
    with checking("its rehearsal's script"):
        stored_script(blobs, frozen)
    for number, amendment in enumerate(plan.amendments, 1):  # An approver signed for these very blobs.
        with checking(f"amendment {number}"):
            cases = msgspec.json.decode(blobs.blob(amendment.draft_blob), type=Draft).cases
            trees = [tree for case in cases for tree in (case.judge, case.hidden)]
            unchecked += _check_files(blobs, trees, amendment.file_blobs, f"the files of amendment {number}")
    return unchecked


def _check_design(design: Design, draft: Draft) -> None:
    """As far as it follows from the study alone. The rest depends on the daemon's plugins and providers."""
    settings, wanted, analysis = draft.settings, draft.settings.analysis, design.analysis
    plain = ("name", "round", "repetitions", "seed", "strict", "exploratory")
    pairs = {name: (getattr(design, name), getattr(settings, name)) for name in plain} | {
        "cases": (design.cases, len(draft.cases)),
        "arms": ([each.name for each in design.arms], [name for name, _ in settings.arms]),
        "graders": ({each.name for each in design.graders}, settings.graders.keys()),
        "scope": (analysis.scope, wanted.scope),
        "stopping": (analysis.stopping, wanted.stopping),
        "alpha": (analysis.alpha, decimal_text(wanted.alpha)),
        "margin": (analysis.margin, wanted.margin and decimal_text(wanted.margin)),
        "holdout": (analysis.holdout, decimal_text(wanted.holdout) if wanted.holdout else None),
        "measure": (analysis.measure, wanted.measure),
        "extensions": (analysis.extensions, settings.extensions(analysis.version)),
        "sections": (analysis.sections, settings.ablation.sizes if settings.ablation else ()),
        "at_cap": (analysis.least_blocks is not None, settings.is_analysed_at_cap(analysis.version)),
    }
    for name in (name for name, (frozen, written) in pairs.items() if frozen != written):
        raise Swapped(f"the design's `{name}`")
    if first_on_the_wrong_side(draft) is not None:
        raise Swapped("which side of the holdout its cases are on")


def _check_files(blobs: BlobSource, trees: list[Tree], digests: Sequence[str], part: str) -> list[str]:
    named = {file.sha256 for tree in trees for file in tree.values() if file.link is None}
    stored, withheld = set(), 0
    for digest in set(digests):
        try:
            stored.add(sha256(blobs.blob(digest)).hexdigest())
        except WithheldBlob:
            withheld += 1
    if len(named - stored) > withheld:
        raise Swapped(part)
    reasons = {"withheld by a redaction": withheld, "named by no case or arm": len(stored - named)}
    return [f"{count} of {part}, {reason}" for reason, count in reasons.items() if count]


def _check_repositories(blobs: BlobSource, frozen: Frozen, draft: Draft, scratch: Path) -> list[str]:
    # Plans share unpacked packs, so unpacking alone would not read this plan's pieces.
    pieces = [sha256(blobs.blob(each)).hexdigest() for each in frozen.pack_blobs]
    if pieces != pieces_of(stored_repositories(blobs, frozen)):
        raise Swapped("the packs of its repositories")
    if pieces and not shutil.which("git"):
        return ["that its repositories hold its commits, since git is not installed"]
    try:
        stored_checkouts(blobs, frozen, draft, scratch)
    except GitError:
        raise
    except OSError as error:  # A full disk here says nothing about the plan.
        return [f"that its repositories hold its commits, since they cannot be unpacked here ({error.strerror})"]
    return []
