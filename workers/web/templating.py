"""The templates, and how they show text. A memory's text never becomes markup of its own choosing."""

import json
import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from jinja2 import Environment, PackageLoader
from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markupsafe import Markup, escape

from pipeline.times import local_time
from workers.web.differences import differences
from workers.web.plots import bars, shares

_SIGNS = re.compile(r"`+([^`]+)`+|(?<!\S)\*\*(\w[^*]*)\*\*|^#+ ")


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(re.match(r"https?://", url, re.IGNORECASE))


def _image(_: RendererHTML, tokens: Sequence[Token], place: int, *rest: object) -> str:
    """Fetching an image would tell its host that the memory was read, and whatever its address spells."""
    image = tokens[place]
    return f'<span class="image">{escape(image.content)} ({escape(image.attrs["src"])})</span>'


def _link(_: RendererHTML, tokens: Sequence[Token], place: int, *rest: object) -> str:
    address = escape(tokens[place].attrs["href"])
    return f'<a href="{address}" title="{address}" target="_blank" rel="noopener noreferrer">'


_MARKDOWN = _Markdown("js-default", {"breaks": True})
_MARKDOWN.add_render_rule("image", _image)
_MARKDOWN.add_render_rule("link_open", _link)


def markdown(text: str) -> Markup:
    return Markup(_MARKDOWN.render(text))


def unmarked(line: str) -> str:
    """A title or summary, without the commonest of Markdown's signs."""
    return _SIGNS.sub(lambda found: found[1] or found[2] or "", line)


def project_name(project: str) -> str:
    return PurePosixPath(project.replace("\\", "/")).name or project


TEMPLATES = Environment(
    loader=PackageLoader("workers.web"), autoescape=True, auto_reload=False, trim_blocks=True, lstrip_blocks=True
)
TEMPLATES.filters |= {
    "markdown": markdown,
    "unmarked": unmarked,
    "as_json": json.dumps,
    # The worker and the browser share a machine, and so a time zone.
    "local": local_time,
    "project_name": project_name,
    "count": "{:,}".format,
}
TEMPLATES.globals |= {"differences": differences, "bars": bars, "shares": shares}
