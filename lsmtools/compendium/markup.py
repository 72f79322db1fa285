"""Markdown to HTML, such that interpolated values stay text."""

import html
import re
from collections.abc import Iterable, Mapping
from numbers import Real
from string import Formatter
from string.templatelib import Interpolation, Template, convert
from typing import Any

from jinja2 import Environment, StrictUndefined
from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin

# Private-use characters replace the values while the template is read as Markdown.
_FIRST_PLACEHOLDER = 0xF0000


def escape_html(text: object) -> str:
    """HTML that shows `text` as it is.

    Formula renderers search the finished page, so `$` and `\\` get an element to themselves.

    >>> escape_html("<b> costs $5")
    '&lt;b&gt; costs <span>$</span>5'
    """
    return re.sub(r"[$\\]", r"<span>\g<0></span>", html.escape(str(text)))


def strip_html(markup: str) -> str:
    """The text of HTML that this package made."""
    return html.unescape(re.sub(r"(?s)<style.*?</style>|<[^>]*>", "", markup)).strip()


def escape_markdown(text: str) -> str:
    """Markdown that shows `text` as it is.

    >>> print(escape_markdown("Inje, *$5*"))
    Inje, \\*\\$5\\*
    """
    return re.sub(r"[\\`*_{}\[\]<>#|$&!~]", r"\\\g<0>", " ".join(text.split()))


def wrap_raw_html(markup: str) -> str:
    """MyST that passes HTML through untouched, whatever fences or blank lines it holds."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", markup))])
    return f"{fence}{{raw}} html\n{markup.strip()}\n{fence}"


def render_notice(label: str, markup: str) -> str:
    """A banner about the status of a page's results."""
    badge = f'<strong class="lsm-badge">{label}</strong>'
    return f'<div class="lsm-banner notice"><p>{badge} {markup}</p></div>'


def make_markdown_parser() -> MarkdownIt:
    """A Markdown parser that marks formulas for KaTeX and MathJax."""

    def render_formula(tex: str, options: dict[str, Any]) -> str:
        return (r"\[{}\]" if options["display_mode"] else r"\({}\)").format(html.escape(tex))

    parser = MarkdownIt("commonmark").enable("table")
    return parser.use(dollarmath_plugin, renderer=render_formula, double_inline=True)


def join_words(words: Iterable[str]) -> str:
    """Join words as a sentence lists them.

    >>> join_words(["slope", "aspect", "geology"]), join_words(["slope"]), join_words([])
    ('slope, aspect and geology', 'slope', 'none')
    """
    *first, last = list(words) or ["none"]
    return f"{', '.join(first)} and {last}" if first else last


def format_scalar(value: Any, format_spec: str) -> str:
    """A value as text, with a true minus sign.

    >>> format_scalar(-0.25, ".2f"), format_scalar(-0.0001, "+.2f")
    ('−0.25', '+0.00')
    """
    text = format(value, format_spec)
    if not isinstance(value, Real):
        return text
    zero = "+" * ("+" in format_spec)  # what rounds to zero is not negative
    return re.sub(r"^-(?=[0.]+%?$)", zero, text).replace("-", "−")


def _format_value(value: Any, format_spec: str) -> str:
    is_scalar = isinstance(value, str) or getattr(value, "ndim", 1) == 0
    if isinstance(value, Iterable) and not is_scalar:
        return join_words(format_scalar(item, format_spec) for item in value)
    return format_scalar(value, format_spec)


class _PlaceholderFormatter(Formatter):
    def __init__(self) -> None:
        self.texts: list[str] = []

    def format_field(self, value: Any, format_spec: str) -> str:
        text = _format_value(value, format_spec)
        if re.fullmatch(r"(\d[\d,]*(\.\d+)?)?", text):  # harmless, and may be part of a format
            return text
        self.texts.append(text)
        return chr(_FIRST_PLACEHOLDER + len(self.texts) - 1)

    def render_markdown(self, source: str, inline: bool = False) -> str:
        """HTML of `source`, with each placeholder replaced by its escaped text."""
        parser = make_markdown_parser()
        markup = parser.renderInline(source) if inline else parser.render(source)
        return markup.translate(dict(enumerate(map(escape_html, self.texts), _FIRST_PLACEHOLDER)))


def fill_template(template: str | Template, values: Mapping[str, Any], inline: bool = False) -> str:
    """HTML from Markdown: a t-string, or text with `str.format` fields.

    Values go in after the Markdown is read, so none of their characters can act as markup.

    >>> values = {"a": 0.912, "events": ["*x*", "<y>"]}
    >>> fill_template("**{a:.2f}** on {events}", values, inline=True)
    '<strong>0.91</strong> on *x* and &lt;y&gt;'
    """
    formatter = _PlaceholderFormatter()
    if isinstance(template, Template):
        source = "".join(
            formatter.format_field(convert(part.value, part.conversion), part.format_spec)
            if isinstance(part, Interpolation)
            else part
            for part in template
        )
    else:
        source = formatter.vformat(template, (), values)
    return formatter.render_markdown(source, inline)


def fill_jinja(template: str, values: Mapping[str, Any]) -> str:
    """HTML from a Jinja Markdown template. Values stay text; `{{ a | format(".2f") }}` formats one.

    >>> fill_jinja("{% if a > 0 %}*{{ a | format('.0%') }}*{% endif %}", {"a": 0.5})
    '<p><em>50%</em></p>\\n'
    """
    formatter = _PlaceholderFormatter()
    jinja = Environment(undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    jinja.finalize = lambda value: formatter.format_field(value, "")
    jinja.filters["format"] = _format_value
    return formatter.render_markdown(jinja.from_string(template).render(values))
