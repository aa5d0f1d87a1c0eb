import io
import zipfile
from datetime import date, datetime

import openpyxl
import pytest

from ledgerd.errors import BadInput
from tests.support.studies import trial_of
from trialctl.study.cases.files import read_cases

HEADER = ["id", "prompt", "expected"]
ROWS = [HEADER, ["a", "Où?\nSay.", 12], [7, "Half?", 0.5]]
CSV = 'id,prompt,expected\na,"Où?\nSay.",12\n7,Half?,0.5\n'


def workbook(rows=ROWS, edit=lambda sheet: None):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    edit(book.active)
    book.save(data)
    return data.getvalue()


def one_cell(value, number_format=None, column="expected"):
    def edit(sheet):
        sheet["B2"].number_format = number_format or sheet["B2"].number_format

    return workbook([["prompt", column], ["q", value]], edit)


def repacked(data, old, new, method=zipfile.ZIP_DEFLATED):
    packed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(packed, "w", method) as target:
        assert any(old in source.read(name) for name in source.namelist())
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return packed.getvalue()


def read(data, name="c.xlsx", sheet=None):
    return read_cases(data, name, ["prompt"], sheet)


SAVED = {
    "plain": workbook(),
    "title and margins": workbook(
        [["My cases"], [], *([None, *row] for row in ROWS)], lambda s: s.merge_cells("A1:C1")
    ),
    "blank rows": workbook([HEADER, [], ROWS[1], [None, " "], ROWS[2]]),
    "other headings": workbook([["ID ", "Input", "TARGET"], *ROWS[1:]]),
    "notes first": workbook(edit=lambda sheet: sheet.parent.create_sheet("Notes", 0).append(["Read me"])),
    "wrong dimensions": repacked(workbook(), b'ref="A1:C3"', b'ref="A1:A1"'),
    "calculated formula": repacked(workbook(), b"<v>12</v>", b"<f>3*4</f><v>12</v>"),
}


@pytest.mark.parametrize("data", SAVED.values(), ids=SAVED)
def test_a_workbook_gives_the_cases_of_its_csv(data):
    assert read(data).cases == read(CSV.encode(), "c.csv").cases


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (0.1 + 0.2, None, "0.3"),
        (1e-7, None, "0.0000001"),
        (7, "000", "007"),
        (2.5, "0.00", "2.50"),
        (True, None, "TRUE"),
        (date(2024, 2, 1), None, "2024-02-01"),
        (datetime.fromisoformat("2024-02-01"), "YYYY-MM-DD HH:MM:SS", "2024-02-01"),
        (datetime.fromisoformat("2024-02-01 13:05"), "yyyy\\-mm\\-dd\\ hh:mm", "2024-02-01 13:05"),
    ],
)
def test_a_cell_is_read_as_the_sheet_shows_it(value, number_format, text):
    assert read(one_cell(value, number_format)).cases[0].columns["expected"] == text


def test_a_formatted_cell_that_decides_nothing_gets_a_note():
    found = read(one_cell(0.25, "0%", "weight"))
    assert found.cases[0].columns["weight"] == "0.25"
    assert "B2 holds 0.25, but shows it in the format `0%`" in found.notes[0]


REFUSED = {
    "row 2: the cell B2 holds 0.25, but shows": one_cell(0.25, "0%"),
    "B2 holds the date or time 2024-01-02": one_cell(date(2024, 1, 2), "d-mmm"),
    "over 15 digits": one_cell(1234567890123456789),
    "formula with no saved value": one_cell("=1+1"),
    "holds the error #N/A": one_cell("#N/A"),
    "C2:C3 are merged": workbook(edit=lambda sheet: sheet.merge_cells("C2:C3")),
    "row 3: duplicate id `a`: sheet `Sheet`, row 2": workbook([HEADER, ROWS[1], ROWS[1]]),
    "column that has no name": workbook([HEADER, [*ROWS[1], "stray"]]),
    "no cases below": workbook([HEADER]),
    "several sheets hold cases": workbook(edit=lambda sheet: sheet.parent.copy_worksheet(sheet)),
    "has a password": b"\xd0\xcf\x11\xe0 and so on",
    "not a readable .xlsx": CSV.encode(),
    "is empty": b"",
    "no spreadsheet uses": repacked(workbook(), b"Half", b"Half", zipfile.ZIP_BZIP2),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_doubtful_workbook_is_refused_with_its_cause(cause):
    with pytest.raises(BadInput, match=cause):
        read(REFUSED[cause])


def test_entities_are_never_expanded():
    declared = repacked(workbook(), b"<worksheet ", b'<!DOCTYPE worksheet [<!ENTITY e "12">]><worksheet ')
    with pytest.raises(BadInput, match="not a readable"):
        read(repacked(declared, b"<v>12</v>", b"<v>&e;</v>"))


@pytest.mark.parametrize(
    ("filler", "times", "limit"),
    [
        (b" ", 65 * 2**20, "64 MB unpacked"),
        (b"<row/>", 2_100_000, "2,000,000 XML tags"),
        (b'<row><c r="XFD9"/></row>', 100, "1,000,000 cells"),
    ],
)
def test_a_small_file_that_unpacks_to_too_much_is_refused(filler, times, limit):
    data = repacked(workbook(), b"</sheetData>", filler * times + b"</sheetData>")
    with pytest.raises(BadInput, match=limit):
        read(data)


def test_a_study_names_its_sheet_and_gets_the_plan_of_the_csv(site):
    study = site.write(site.study(), {"cases.csv": CSV})
    clean = trial_of(site, study).design.digest
    settings = (study / "study.toml").read_text()
    (study / "cases.xlsx").write_bytes(REFUSED["several sheets hold cases"])
    site.write(study, {"study.toml": settings.replace("cases.csv", "cases.xlsx#sheet copy")})
    assert trial_of(site, study).design.digest == clean
    (study / "cases.xlsx").write_bytes(workbook([*ROWS, ["c", "No answer?"]]))
    site.write(study, {"study.toml": settings.replace("cases.csv", "cases.xlsx")})
    assert "cases.xlsx: sheet `Sheet`, row 4: " in site.run("plan", study, code=2).stderr
