from ledgerd.review.labelling_page import labelling_page
from ledgerd_contracts.codes import QuestionType
from ledgerd_contracts.reviews import BlindOutput, Packet, Question
from tests.support.reviews import chosen, sign_in

SCALES = {"ten": (1, 10), "signed": (-10, 10), "five": (1, 5), "percent": (0, 100)}
# Each starts on a new output. `_` is a pause, and `<` is Backspace.
TYPED = {
    "10": ["10"],
    "1": ["1"],
    "1_0": ["10"],
    "1\n0": ["1", "0"],
    "10\n-2": ["10", "-2"],
    "1-2": ["1", "-2"],
    "7-_10": ["7", "-10"],
    "7+3": ["7", "3"],
    "7-1 4100y": ["7", "-1", "4", "100", "yes"],
    "70315u": ["7", "0", "3", "15", "unresolved"],
    "153": [],
    "15_3": ["3"],
    "-2": [],
    "2.5": [],
    "1<4": ["4"],
    "70-2": ["7", "0"],
    "703250": ["7", "0", "3"],
    "7031000": ["7", "0", "3"],
}


def test_a_number_is_recorded_as_typed_or_not_at_all(tmp_path, browse):
    questions = (
        *(
            Question(name, name, QuestionType.SCALE, tuple(map(str, range(a, b + 1))))
            for name, (a, b) in SCALES.items()
        ),
        Question("last", "last", QuestionType.YES_NO, ("yes", "no"), allow_unresolved=True),
    )
    outputs = tuple(BlindOutput(f"o{number}", "task", "text") for number in range(len(TYPED)))
    (file := tmp_path / "page.html").write_text(labelling_page(Packet(2, "a" * 64, "", questions, outputs)))
    page = sign_in(browse(file.as_uri()), "script")
    page.clock.set_fixed_time(now := 0)
    for typed, recorded in TYPED.items():
        for key in typed:
            if key == "_":
                page.clock.set_fixed_time(now := now + 5)
            else:
                page.keyboard.press({"<": "Backspace", "\n": "Enter"}.get(key, key))
        assert chosen(page) == [*recorded, *[""] * (len(questions) - len(recorded))], typed
        if typed == "-2":
            assert page.locator(".current .typed").text_content() == "-2 is not an answer here. Type 1 to 10."
        page.keyboard.press("ArrowRight")
