import pytest

from ledgerd.errors import BadInput
from trialctl.study.cases.files import read_cases

CLEAN = 'id,prompt,expected\na,"One, or two; say?",1\nb,"Two\nlines ""quoted""",é\n'


def read(text, name="cases.csv"):
    return read_cases(text if isinstance(text, bytes) else text.encode(), name, ["prompt"]).cases


SAVED = {
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "semicolons": 'id;prompt;expected\na;"One, or two; say?";1\nb;"Two\nlines ""quoted""";é\n',
    "tabs": 'id\tprompt\texpected\na\tOne, or two; say?\t1\nb\t"Two\nlines ""quoted"""\té\n',
    "letter case": CLEAN.replace("id,prompt,expected", "ID, Prompt ,EXPECTED"),
    "synonyms": CLEAN.replace("prompt,expected", "input,target"),
    "blank rows": CLEAN.replace("\nb,", "\n\n,,\nb,") + ",,\n\n",
    "title": "My cases, second draft,\n,,\n" + CLEAN,
    "separator hint": "sep=,\n" + CLEAN,
    "empty last column": 'id,prompt,expected,\na,"One, or two; say?",1,\nb,"Two\nlines ""quoted""",é,\n',
    "no last newline": CLEAN.rstrip(),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_file_as_a_spreadsheet_saves_it_loads_as_the_clean_one(text):
    assert read(text) == read(CLEAN)


def test_jsonl_loads_as_the_csv_does():
    lines = '{"id":"a","Input":"One, or two; say?","target":"1"}\n\n{"id":"b","prompt":"Two\\nlines \\"quoted\\"","expected":"é"}'  # noqa: E501
    assert read(lines, "cases.jsonl") == read(CLEAN)
    assert read(CLEAN)[1].columns == {"prompt": 'Two\nlines "quoted"', "expected": "é"}


def test_a_huge_cell_loads_whole():
    assert len(read(f"prompt,expected\n{'x' * 200_000},y\n")[0].columns["prompt"]) == 200_000


@pytest.mark.parametrize(
    ("name", "text", "line", "cause"),
    [
        ("c.csv", "prompt,expected\nq,a\nq,a,extra\n", 3, "ragged"),
        ("c.csv", 'prompt,expected\n"two\nlines",a\nshort\n', 4, "ragged"),
        ("c.csv", 'prompt,expected\nq,a\n"open,a\nq,a\n', 3, "unclosed quote"),
        ("c.csv", "id,prompt\nx,q\ny,q\nx,q\n", 4, "duplicate id `x`: line 2"),
        ("c.csv", "promt,expected\nq,a\n", 1, "Did you mean `promt`"),
        ("c.csv", "prompt,input\nq,a\n", 1, "both read as `prompt`"),
        ("c.csv", "prompt,expected\n", 1, "no cases"),
        ("c.csv", "", 1, "is empty"),
        ("c.csv", "prompt,expected\n,a\n", 2, "empty"),
        ("c.csv", b"prompt\nq\ncaf\xe9\n", 3, "not UTF-8"),
        ("c.jsonl", '{"prompt":"q"}\n{"prompt":\n', 2, "not valid"),
        ("c.jsonl", '{"prompt":"q","n":NaN}', 1, "NaN"),
        ("c.jsonl", '{"prompt":"q","n":' + "[" * 5000, 1, "not valid"),
        ("c.jsonl", '{"prompt":"q"}\n{"other":"q"}', 2, "no `prompt`"),
    ],
)
def test_bad_cases_are_refused_with_file_line_and_cause(name, text, line, cause):
    with pytest.raises(BadInput, match=cause) as caught:
        read(text, name)
    assert (caught.value.file, caught.value.line) == (name, line)
