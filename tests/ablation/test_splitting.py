"""How a file falls into sections."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ledgerd.errors import BadInput
from ledgerd.study.settings import AblationSection, SplitAt
from trialctl.study.ablation import split
from trialctl.study.sections import Document

FRONT = "---\nname: ship\n# a comment\ntools:\n- a\n- b\n---\n"
FENCE = "```sh\n# no heading\n- no item\n```\n"
ITEMS = {"split_at": SplitAt.LIST_ITEMS}


def of(text, **options):
    return split(text.encode(), "CLAUDE.md", AblationSection("", **options))[0]


@pytest.mark.parametrize(
    ("text", "options", "titles", "always"),
    [
        ("# T\nOpening\n## A\na\n### A1\nx\n## B\nb", {}, ["A", "B"], "# T\nOpening\n"),
        ("# A\na\n## A1\nx\n# B\nb\n", {}, ["A", "B"], ""),
        ("# T\n## Only\n### A\na\n### B\nb\n", {}, ["A", "B"], "# T\n## Only\n"),
        ("# T\n## A\na\n## B\nb\n## C\nc\n# Z\nz\n", {}, ["A", "B", "C", "Z"], "# T\n"),
        ("## A\na\n### A1\nx\n## B\n### B1\ny\n", {"level": 3}, ["A", "A1", "B1"], "## A\n## B\n"),
        ("T\n===\n\nA\n---\na\n\nB\n---\nb\n", {}, ["A", "B"], "T\n===\n\n"),
        (
            f"\ufeff{FRONT}# A\n{FENCE}# B\n".replace("\n", "\r\n"),
            {},
            ["A", "B"],
            f"\ufeff{FRONT}".replace("\n", "\r\n"),
        ),
        ("\ufeff# A\ra\u2028# x\r# B\rb", {}, ["A", "B"], "\ufeff"),
        ("# A\n<!--\n# no\n-->\n> # no\n\n    # no\n# A\n#\nx", {}, ["A", "A (line 8)", "(untitled)"], ""),
        (f"{FRONT}# T\n- a\n  - under\n- b\n\nEnd\n{FENCE}", ITEMS, ["a - under", "b"], f"{FRONT}# T\n\nEnd\n{FENCE}"),
        ("1. a\n   ```\n   - no\n   ```\n2) " + "b" * 99, ITEMS, ["a ``` - no ```", "b" * 57 + "..."], ""),
    ],
)
def test_a_file_is_split_where_a_reader_would_split_it(text, options, titles, always):
    found = of(text, **options)
    assert (found.titles, found.text([False] * len(titles)), found.text()) == (titles, always, text)


LINES = [
    "# a",
    "## b",
    "### c",
    "x",
    "",
    "---",
    "===",
    "```",
    "- i",
    "  - j",
    "1. k",
    "-",
    "> q",
    "\t",
    "\x0c",
    "\ufeff",
]


@settings(max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(LINES), st.sampled_from(["\n", "\n", "\r\n", "\r", ""])), max_size=25))
def test_the_parts_of_any_file_add_up_to_it_and_no_section_is_empty(lines):
    document = Document(text := "".join(line + end for line, end in lines))
    for pieces in (document.at_headings(document.usual_level()), document.at_headings(6), document.at_list_items()):
        found = document.ablation(pieces, 3)
        assert (found.text(), all(found.sizes)) == (text, True)


def test_hundreds_of_sections_are_grouped_with_a_word_about_it():
    text = "".join(f"## S{number}\nx\n" for number in range(300))
    found, (note,) = split(text.encode(), "", AblationSection(""))
    assert (len(found.titles), found.titles[1], found.text()) == (15, "S20 and the next 19", text)
    assert "300 sections, so neighbours are tried together, in 15 groups" in note
    assert len(of(text, max_sections=31).titles) == 31


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b"# T\n- a\n- b\n- c\n", "it has 1 section, .* --list-items` would try its 3 list items"),
        (b"", "it has 0 sections, .* Give its parts headings"),
        (b"# A\n\xff\n# B\n", "not UTF-8"),
        (b"# A\n\0\n# B\n", "not a text file"),
        (b"# A\n" * 300_000, "up to 1 MB"),
    ],
    ids=range(5),
)
def test_a_file_that_cannot_be_split_gets_a_plain_answer(data, said):
    with pytest.raises(BadInput, match=said):
        split(data, "CLAUDE.md", AblationSection(""))
