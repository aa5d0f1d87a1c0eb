import os
import shutil

import pytest

from ledgerd.errors import BadInput
from tests.support.studies import trial_of
from trialctl.study.folder import Folder


def edited(site, old, new):
    settings = site.study() / "study.toml"
    assert old in settings.read_text()
    settings.write_text(settings.read_text().replace(old, new))
    return settings.parent


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("\n\n[host]", "\nrepetition = 2\n[host]", 3, "Did you mean `repetitions`"),
        ("\n\n[host]", "\nrepetitions = 0\n[host]", 3, "`repetitions` is not valid"),
        ("\n\n[host]", "\nrepetitions = 9000000\n[host]", 3, "the limit is"),
        ("\n\n[host]", '\nprompt_template = "{{expected}}"\n[host]', 3, "only graders may see"),
        ("max_output_tokens", "max_output_token", 8, "Did you mean `max_output_tokens`"),
        ("max_output_tokens = 50", 'base_url = "http://127.0.0.1:1"', 8, "unknown key"),
        ('"contains"', '"contains"\nrepetitions = 2', 15, "belongs at the top"),
        ('"contains"', '"contains"\nretries = 2', 15, "`retries` belongs at the top"),
        ('"contains"', '"contains"\n[analysis]\nretries = 2', 16, "`retries` belongs at the top"),
        ('"contains"', '"contains"\n[analysis]\nname = "x"', 16, "unknown key `analysis.name`"),
        ('"chat"', '"caht"', 5, "Did you mean `chat`"),
        ('"local"', '"locl"', 6, "Did you mean `local`"),
        ('instructions = "Be brief."', 'instruction = "x"', 12, "Did you mean `instructions`"),
        ('instructions = "Be brief."', 'instructions_file = "gone.md"', 12, "cannot read"),
        ('instructions = "Be brief."', 'instructions_file = "../ledgerd/ledgerd.toml"', 12, "leads out"),
        ('[arms.candidate]\ninstructions = "Be brief."', "", 9, "at least two arms"),
        ('"contains"', '"contains"\nignorecase = true', 15, "Did you mean `ignore_case`"),
        ('"contains"', '"regex"\nvalue = "(?=x)"', 15, "not a valid pattern"),
        ('"Be plain."', '"Be plain.', 10, "not valid TOML"),
    ],
)
def test_a_bad_setting_is_refused_with_its_line(site, old, new, line, cause):
    with pytest.raises(BadInput, match=cause) as caught:
        trial_of(site, edited(site, old, new))
    assert (caught.value.file, caught.value.line) == (str(site.root / "study" / "study.toml"), line)


def test_a_template_shows_only_the_columns_that_it_names_and_expands_once(site):
    folder = site.study(top='prompt_template = "In {{ Language }}: {{prompt}}"')
    with pytest.raises(BadInput, match="no `language` column"):
        trial_of(site, folder)
    (folder / "cases.csv").write_text("prompt,language,expected\n{{expected}},French,secret\n")
    trial = trial_of(site, folder)
    assert trial.arms[0].prompt(trial.draft.cases[0]) == "In French: {{expected}}"


def test_the_digest_follows_the_content_and_nothing_else(site):
    digest = trial_of(site, site.study()).design.digest
    moved = shutil.copytree(edited(site, "[host]", "# A comment.\n[host]"), site.root / "elsewhere")
    (moved / "unused.txt").write_text("not referred to")
    assert trial_of(site, moved).design.digest == digest
    changes = [("brief", "terse"), ("\n\n[host]", "\nround = 2\n[host]"), ("= 50", "= 51"), ("contains", "equals")]
    assert len({digest, *(trial_of(site, edited(site, *change)).design.digest for change in changes)}) == 5


def test_links_out_and_pipes_are_refused(site):
    cases = site.study() / "cases.csv"
    cases.symlink_to(cases.rename(site.root / "outside.csv"))
    with pytest.raises(BadInput, match="leads out"):
        trial_of(site, cases.parent)
    cases.unlink()
    os.mkfifo(cases)
    with pytest.raises(BadInput, match="not an ordinary file"):
        trial_of(site, cases.parent)


def test_a_file_that_changes_while_the_study_is_read_is_refused(site):
    folder = Folder(site.study())
    folder.read("study.toml")
    edited(site, "brief", "terser")
    folder.read("cases.csv")
    with pytest.raises(BadInput, match="changed while"):
        folder.require_unchanged()


@pytest.mark.parametrize("more", ["", "chance = 0.1\nafter = 2", "after = 0\nrequests = 2\nseconds = 2"])
def test_weather_whose_keys_do_not_go_together_is_named_by_its_line(site, more):
    study = site.write(site.study(), {"rehearsal.toml": f'seed = 1\n[[weather]]\nfault = "503"\n{more}'})
    assert "line 3: `weather` is not valid: give " in site.run("submit", study, "--rehearse", code=2).stderr
