"""What the HTML pages share: escaping, colours, and one inline script that a hash allows."""

import base64
import hashlib
from functools import cache
from pathlib import Path

import jinja2
import msgspec

from ledgerd.analysis import wording

ASSETS = Path(__file__).with_name("page")


@cache
def _environment(folder: Path) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([folder, ASSETS]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(points=wording.points, level=wording.level)
    return environment


def render_page(folder: Path, name: str, template: str | None = None, **values: object) -> str:
    """From NAME.html, NAME.css and NAME.js."""
    script = (folder / f"{name}.js").read_text(encoding="utf-8")
    style = "".join(path.read_text(encoding="utf-8") for path in (ASSETS / "base.css", folder / f"{name}.css"))
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = _environment(folder).get_template(f"{template or name}.html")
    return page.render(style=style, script=script, script_hash=script_hash, **values)


def embedded(data: object) -> str:
    """JSON for a script element. With no `<` in it, no text can end that element."""
    return msgspec.json.encode(data).decode().replace("<", "\\u003c")
