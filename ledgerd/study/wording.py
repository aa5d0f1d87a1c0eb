"""Text in the form in which it is compared: CLIs re-wrap, escape and strip what they send."""

import html
import re

_FRONT_MATTER = re.compile(r"\A---[ \t]*\n(.*?)\n---[ \t]*(?:\n|\Z)", re.S)
MAX_FRONT_MATTER_CHARACTERS = 20_000


def text_of(data: bytes) -> str | None:
    try:
        return None if b"\0" in data else data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        return None


def plain(text: str) -> str:
    return " ".join(html.unescape(text).split())


def lines_of(text: str) -> list[str]:
    return [line for line in dict.fromkeys(map(plain, text.split("\n"))) if line]


def body_of(text: str) -> str:
    """Without front matter and HTML comments, which a CLI may leave out."""
    first, *commented = _FRONT_MATTER.sub("", text).split("<!--")
    return "\n".join([first, *(part.partition("-->")[2] or part for part in commented)])


def front_matter(text: str) -> dict[str, object]:
    """Raises ValueError."""
    import yaml  # Slow to import, and most studies have no skill.

    match = _FRONT_MATTER.match(text)
    if match is None or len(match[1]) > MAX_FRONT_MATTER_CHARACTERS:
        raise ValueError("it does not begin with front matter between two `---` lines")
    try:
        fields = yaml.safe_load(match[1])
    except (yaml.YAMLError, RecursionError) as error:
        cause = getattr(error, "problem", error)
        raise ValueError(f"its front matter is not valid YAML ({cause}); quote any value with `: ` in it") from None
    return fields if isinstance(fields, dict) else {}
