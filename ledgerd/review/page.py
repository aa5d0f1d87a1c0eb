"""The labelling page. It is one file, whether it is served or sent to someone."""

from pathlib import Path

from markdown_it import MarkdownIt

from ledgerd.reporting.pages import embedded, render_page
from ledgerd.review.labels import asked_in
from ledgerd_contracts.codes import QuestionType
from ledgerd_contracts.reviews import LabelsFile, Packet, Question

ASSETS = Path(__file__).with_name("assets")


def labelling_page(packet: Packet, draft: LabelsFile | None = None) -> str:
    """With a `draft` it is the served page, which saves to the daemon."""
    markdown = MarkdownIt("commonmark", {"html": False}).enable("table").disable(["link", "image", "autolink"])
    data = {
        "packet": packet,
        "asked": {subject: [each.name for each in questions] for subject, questions in asked_in(packet).items()},
        "keys": {each.name: _keys(each) for each in packet.questions},
        "draft": draft,
    }
    return render_page(
        ASSETS,
        "labelling",
        guide=markdown.render(packet.guide),
        data=embedded(data),
        adjudicating=bool(packet.disputes),
        served=draft is not None,
    )


def _keys(question: Question) -> dict[str, str]:
    """The key that gives each answer."""
    spare = iter("1234567890x" if question.type is QuestionType.CHOICE else "abcdefhilmo")
    own = {"yes": "y", "no": "n"} | {digit: digit for digit in "0123456789"} if question.type != "choice" else {}
    keys = [own.get(value) or next(spare) for value in question.values]
    return dict(zip(question.allowed, [*keys, "u"], strict=False))
