"""The folder that `ablate` writes, for each way in which an arm can have a file."""

import shutil

import pytest
from msgspec.structs import replace

from ledgerd.config import load_config
from ledgerd.errors import BadInput
from ledgerd.plans.trial import resolve
from ledgerd.registry import installed
from ledgerd.study.ablation import with_sections
from ledgerd.study.holdout import Side, is_held_out
from ledgerd.study.settings import AblationSection
from tests.support.histories import History
from tests.support.projects import fingerprint, shell_project, study_of
from trialctl.ablation.ablate import ablate
from trialctl.study.reader import Study

FRONT = "---\nname: ship\ndescription: Ships it.\n---\n"
TEXT = f"{FRONT}# A\nFirst rule.\n# B\nSecond rule.\n"
WITHOUT_B = f"{FRONT}# A\nFirst rule.\n"


def ablated(study, typed, arm=None, folder=None):
    """Gives what was said, the new study, and what a unit without the second section gets."""
    folder = folder or study.parent / "far/away"
    result, _ = ablate(Study(study, Side.BOTH), str(typed), folder, arm, AblationSection(""), None)
    draft = Study(folder).draft
    given, own = with_sections(draft.treatments[0], draft.settings.ablation, [True, False])
    texts = {path: (draft.contents | own)[file.sha256].decode() for path, file in given.files.items() if not file.link}
    return result, draft, given, texts


def resolved(site, draft):
    return resolve(draft, None, load_config(site.home), installed())


@pytest.mark.parametrize(
    "typed", ["study/skill/SKILL.md", "skill/SKILL.md", "skill", "skills/ship/SKILL.md", "SKILL.md"]
)
def test_a_skill_is_found_as_it_is_typed_and_all_else_stays(site, monkeypatch, typed):
    arms = '[arms.control]\nfiles."old.md" = "old.md"\n[arms.candidate]\nfiles."skills/ship" = "skill"\ntimeout_s = 7'
    study = site.agent_study("echo yes", arms=arms, top='retries = 1\nleave_out = ["two"]')
    files = {"skill/SKILL.md": TEXT, "skill/more.md": "More.", "old.md": "Old.", "cases/two/task.md": "No."}
    site.write(study, files | {"rehearsal.toml": '[[reply]]\ntext = "yes"', "unread/big.bin": ""})
    (study / "skill/link.md").symlink_to("more.md")
    (study / "cases/one/workspace/src/link").symlink_to("../README.md")
    monkeypatch.chdir(site.root)
    before, original = fingerprint(study), Study(study).draft
    result, draft, given, texts = ablated(study, typed)
    assert fingerprint(study) == before
    assert texts == {"agent": "echo yes", "skills/ship/SKILL.md": WITHOUT_B, "skills/ship/more.md": "More."}
    assert (draft.treatments, draft.cases) == (original.treatments[1:] * 4, original.cases)
    assert (draft.settings.retries, draft.settings.edition, draft.settings.arms[3][1]) == (1, 2, {"timeout_s": 7})
    assert (result.attempts, result.arm, given.files["skills/ship/link.md"].link) == (240, "candidate", "more.md")
    shutil.rmtree(study)
    moved = (site.root / "far/away").rename(site.root / "moved")
    assert Study(moved).submission(rehearse=True).script.reply[0].text == "yes"
    assert not {"old.md", "unread"} & {each.name for each in moved.iterdir()}


def test_an_inlined_skill_and_files_from_the_repository_around_the_study(site):
    history = History(site.root / "repo")
    history.commit("Start", {"skills/ship/SKILL.md": TEXT, "skills/ship/z.md": "More.", "rules.md": "Rules."})
    arms = '[arms.control]\n[arms.candidate]\ninline_skill = "../skills/ship"\ninstructions_file = "../rules.md"'
    study = site.study(arms=arms).rename(history.path / "study")
    _, draft, given, _ = ablated(study, history.path / "skills/ship/SKILL.md", folder=site.root / "out")
    assert draft.treatments[0] == Study(study).draft.treatments[1]
    assert (given.instructions, given.inlined) == (
        "Rules.",
        draft.treatments[0].inlined.replace("\n# B\nSecond rule.", ""),
    )


def test_agent_files_at_any_depth_and_both_names_of_a_link(site):
    history, commits = shell_project(site, 1)
    history.commit("Guide", {"AGENTS.md": TEXT.replace("First", "Old"), "pkg/CLAUDE.md": TEXT + "Nested.\n"})
    site.write(history.path, {"AGENTS.md": TEXT})
    (history.path / "CLAUDE.md").symlink_to("AGENTS.md")
    arms = '[arms.control]\nagent_files = "HEAD"\n[arms.candidate]\nagent_files = "working-tree"'
    study = study_of(site, history, {"one": commits}, arms=arms)
    case = study / "cases/one/case.toml"
    case.write_text(case.read_text().replace(str(history.path), "../repo"))
    _, draft, given, texts = ablated(study, "CLAUDE.md", folder=history.path / "ablation")
    assert [texts[each] for each in given.agent_files] == [WITHOUT_B, WITHOUT_B, TEXT + "Nested.\n"]
    assert draft.treatments[0] == Study(study).draft.treatments[1]
    assert resolved(site, draft).design.analysis.sections == (16, 17)
    texts = ablated(study, "pkg/CLAUDE.md", folder=site.root / "nested")[3]
    assert (texts["pkg/CLAUDE.md"], texts["CLAUDE.md"]) == (WITHOUT_B, TEXT)
    result, _, _, texts = ablated(study, history.path / "AGENTS.md", "control")
    assert ("Old rule" in texts["AGENTS.md"], "as it is at its git ref" in result.notes[0]) == (True, True)


@pytest.fixture
def study(site):
    arms = '[arms.control]\n[arms.candidate]\ninstructions_file = "a.md"\n[analysis]\nholdout = 0.4'
    return site.write(site.study(cases=12, arms=arms), {"a.md": TEXT, "b.md": "Other."})


def test_held_out_cases_stay_out_also_when_added_later(site, study):
    result, draft, *_ = ablated(study, "a.md")
    with (site.root / "far/away/cases.csv").open("a") as file:
        file.writelines(f"c{number},question?,yes\n" for number in range(12, 40))
    for cases, found in ((12, draft), (40, Study(site.root / "far/away").draft)):
        explored = [f"c{number}" for number in range(cases) if not is_held_out("study", f"c{number}", 0.4)]
        assert [each.id for each in found.cases] == explored
    assert (result.cases, result.held_out) == (len(draft.cases), 12 - len(draft.cases))
    with pytest.raises(BadInput, match="this case is held out"):
        resolved(site, replace(draft, cases=Study(study).draft.cases))


def test_what_cannot_be_done_is_said_and_nothing_is_written_over(site, study):
    with pytest.raises(
        BadInput, match=r'No arm gives the agent `b.md`. You can ablate a.md. .* instructions_file = "b.md"'
    ):
        ablated(study, "b.md")
    with pytest.raises(BadInput, match="The arm `control` does not give"):
        ablated(study, "a.md", "control")
    with pytest.raises(BadInput, match="this folder is in use"):
        ablated(study, "a.md", folder=study)
    draft = ablated(study, "a.md")[1]
    with pytest.raises(BadInput, match="no candidate to explore"):
        Study(site.root / "far/away").for_exploring()
    gated = replace(draft.settings, analysis=replace(draft.settings.analysis, gate="better"))
    with pytest.raises(BadInput, match="takes no `gate`"):
        resolved(site, replace(draft, settings=gated))
    with pytest.raises(BadInput, match="4 arms that have the whole file"):
        resolved(
            site, replace(draft, treatments=[*draft.treatments[:3], replace(draft.treatments[0], instructions="")])
        )


def test_edited_files_must_be_the_arms_own(site):
    study = site.agent_study("echo", arms='[arms.control]\n[arms.candidate]\nedited_files.agnet = "agent"')
    with pytest.raises(BadInput, match=r"no file `agnet` to edit. Did you mean `agent`"):
        Study(study)
