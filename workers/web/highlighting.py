"""Shows a text with every one of its characters, and Markdown's commonest forms picked out.

Rendering Markdown would drop signs that are often meant as they stand, as in `__init__.py` or a crontab's line.
"""

import re

from markupsafe import Markup, escape

_INLINE = r"""
    (?<!`)`(?P<code>[^`\n]+)`(?!`)
  | (?<![*/])\*\*(?P<strong>[^\s*/][^*\n]{0,300})(?<=\S)\*\*(?![*/])
"""
_BLOCKS = r"""
    (?P<block>^[ ]*```[^`\n]*\n(?s:.*?)(?:^[ ]*```[ ]*$\n?|\Z) | (?:^\|.*\|[ ]*$\n?){2,})
  | (?P<heading>^\#{1,6}[ ].+)
  | (?<!!)\[(?P<link>[^][\n]{1,200})\]\((?P<address>https?://[^\s()]{1,2000})\)
"""
_LINE = re.compile(_INLINE, re.VERBOSE)
_WHOLE = re.compile(f"{_BLOCKS} | {_INLINE}", re.VERBOSE | re.MULTILINE)
_FORMS = {
    "code": Markup('<span class="sign">`</span><code>{code}</code><span class="sign">`</span>'),
    "strong": Markup('<span class="sign">**</span><strong>{strong}</strong><span class="sign">**</span>'),
    "block": Markup('<span class="block">{block}</span>'),
    "heading": Markup("<b>{heading}</b>"),
    "address": Markup(
        '<span class="sign">[</span><a href="{address}" target="_blank" rel="noopener noreferrer">{link}</a>'
        '<span class="sign">]({address})</span>'
    ),
}


def highlighted(text: str, *, whole: bool = True) -> Markup:
    """Unless it is `whole`, it is a title or a summary, which may itself be a link."""
    pieces, end = [], 0
    for found in (_WHOLE if whole else _LINE).finditer(text):
        pieces += [escape(text[end : found.start()]), _FORMS[str(found.lastgroup)].format(**found.groupdict())]
        end = found.end()
    return Markup().join([*pieces, escape(text[end:])])
