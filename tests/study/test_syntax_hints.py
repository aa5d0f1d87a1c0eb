"""Files as people type, paste and save them give the clean file's result, or a message with the cause."""

import unicodedata

import pytest

from ledgerd.config import load_config
from ledgerd.errors import BadInput
from ledgerd_plugins import trace_contracts
from tests.support.studies import trial_of
from trialctl.study.cases.files import read_cases

TOML_SLIPS = {
    "```toml": "Markdown fence",
    "name =\xa01": "invisible no-break space",
    "\u200bname = 1": "invisible zero width space",
    "name = \u201ca\u201d": "curly quotes",
    'name = "a\u201d': "curly quotes",
    'name = "C:\\Users\\me"': "backslash",
    'name = "prompts\\candidate.md"': "backslash",
    "name = True": "lower case",
    "name = 1,5": "decimal point",
    "name = chat": "Put text in quotes",
    "name: 1": "no colon",
    "// a note": "comment starts with #",
}
JSON_SLIPS = {
    '```json\n{"prompt": "q"}\n```': "Markdown fence",
    '// a note\n{"prompt": "q"}': "no comments",
    '{"prompt": "q",}': "no comma after the last",
    '{"prompt":\xa0"q"}': "invisible no-break space",
    "{\u201cprompt\u201d: 1}": "curly quotes",
    "{'prompt': 'q'}": "double quotes",
    '{"prompt": "C:\\data"}': "backslash",
    '{"prompt": "q", "hard": True}': "lower case",
}


@pytest.mark.parametrize(("line", "cause"), TOML_SLIPS.items())
def test_a_slip_in_any_toml_file_is_named(site, line, cause):
    text = f"# One line before.\n{line}\n"
    with pytest.raises(BadInput, match=rf"study\.toml, line 2: .*{cause}"):
        trial_of(site, site.write(site.study(), {"study.toml": text}))
    site.home.config.write_text(text)
    with pytest.raises(BadInput, match=rf"ledgerd\.toml, line 2: .*{cause}"):
        load_config(site.home)
    with pytest.raises(trace_contracts.ContractError, match=cause):
        trace_contracts.load(text, "toml")


@pytest.mark.parametrize(("text", "cause"), JSON_SLIPS.items())
def test_a_slip_in_any_json_file_is_named(text, cause):
    for name in ("c.json", "c.jsonl"):
        with pytest.raises(BadInput, match=f"line 1: .*{cause}"):
            read_cases(text.encode(), name, ["prompt"])
    with pytest.raises(trace_contracts.ContractError, match=cause):
        trace_contracts.load(text, "json")


def test_a_quoted_number_and_a_fenced_table_are_named(site):
    with pytest.raises(BadInput, match=r"`repetitions` is not valid.*without quotes"):
        trial_of(site, site.study(top='repetitions = "2"'))
    with pytest.raises(BadInput, match="Markdown fence"):
        read_cases(b"```csv\nprompt\nq\n```\n", "c.csv", ["prompt"])


@pytest.mark.parametrize("name", ["Moë Gütâ", "हिंदी"])
def test_a_name_gives_one_plan_however_its_accents_are_stored(site, name):
    study = site.study()
    settings = (study / "study.toml").read_text().replace('"study"', f'"{name}"')
    clean = trial_of(site, site.write(study, {"study.toml": settings})).design
    saved = "\ufeff" + unicodedata.normalize("NFD", settings).replace("\n", "\r\n")
    assert trial_of(site, site.write(study, {"study.toml": saved})).design == clean
    assert clean.name == name


def test_an_invisible_character_in_an_expected_answer_gets_a_note():
    found = read_cases("prompt,expected\nq,Rome\nq,New\xa0York\n".encode(), "c.csv", ["prompt"])
    assert found.notes == [
        "c.csv, line 3: `expected` has an invisible no-break space (U+00A0), which an answer may lack."
    ]
