"""An executed notebook as one self-contained HTML file, rendered by nbconvert."""

import html
import re
from base64 import b64encode
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from markdown_it import MarkdownIt
from mdit_py_plugins.colon_fence import colon_fence_plugin
from mdit_py_plugins.myst_blocks import myst_block_plugin
from mdit_py_plugins.myst_role import myst_role_plugin
from nbconvert import TemplateExporter
from nbconvert.filters import Highlight2HTML
from nbformat.v4 import new_notebook
from pygments.formatters import HtmlFormatter

from lsmtools.compendium._runner import presentation
from lsmtools.compendium._runner.notebooks import get_title
from lsmtools.compendium.markup import escape_html, join_words, make_markdown_parser
from lsmtools.locations import SHIPPED

_BOOK = SHIPPED / "book"
_MIME_TYPES = ["image/png", "text/html", "image/svg+xml", "text/markdown", "text/latex"]


def render_report(notebook: Any, provenance: Mapping[str, Any]) -> str:
    """The report: prose, outputs and folded code, with every image and font embedded."""
    style = (_BOOK / "_static" / "compendium.css").read_text(encoding="utf-8")
    for scheme, theme in [("light", "default"), ("dark", "github-dark")]:
        rules = "".join(HtmlFormatter(style=theme).get_token_style_defs(".highlight"))
        style += f"@media (prefers-color-scheme: {scheme}) {{{rules}}}"
    exporter = TemplateExporter(
        raw_template=(files(__package__) / "report.html.j2").read_text(encoding="utf-8"),
        filters={
            "render_myst": _render_myst,
            "highlight_code": highlight_code,
            "filter_data_type": lambda data: [*filter(data.get, _MIME_TYPES), "text/plain"][:1],
        },
    )
    resources = {
        "title": get_title(notebook) or Path(provenance["notebook"]["file"]).stem,
        "style": style,
        "script": (_BOOK / "_static" / "compendium.js").read_text(encoding="utf-8"),
        "notice": presentation.SMOKE_RUN_NOTICE if provenance["quick"] else "",
        "provenance": presentation.render_provenance(provenance),
    }
    cells = presentation.arrange_cells(notebook, provenance)
    report = exporter.from_notebook_node(new_notebook(cells=cells), resources)[0]
    if 'class="math' not in report:
        return report
    return report.replace("</main></body>", f"</main>{_embed_katex()}</body>")


@cache
def highlight_code(source: str) -> str:
    """A code cell as HTML."""
    return Highlight2HTML(pygments_lexer="ipython3")(source)


def _render_myst(source: str) -> str:
    markup = _make_myst_parser().render(source)
    # A relative link leads to a page of the book, which is not beside the report.
    return re.sub(r'<a href="(?!https?:|mailto:)[^"]*"[^>]*>(.*?)</a>', r"\1", markup, flags=re.S)


@cache
def _make_myst_parser() -> MarkdownIt:
    """Markdown with MyST's citations, labels and admonitions, which nbconvert's parser lacks."""
    parser = make_markdown_parser()
    parser.use(myst_role_plugin).use(myst_block_plugin).use(colon_fence_plugin)

    def render_role(_: Any, tokens: Any, index: int, *__: Any) -> str:
        name, content = tokens[index].meta["name"], tokens[index].content
        if not name.startswith("cite"):
            return escape_html(re.sub(r"\s*<.*>$", "", content))
        works = [_get_authors_and_year(key.strip()) for key in content.split(",")]
        if name == "cite:t":
            return escape_html(join_words(f"{authors} ({year})" for authors, year in works))
        return escape_html(f"({'; '.join(f'{authors}, {year}' for authors, year in works)})")

    def render_fence(_: Any, tokens: Any, index: int, *__: Any) -> str:
        token = tokens[index]
        if not (directive := re.match(r"\{([\w-]+)\}\s*(.*)", token.info.strip())):
            return f'<pre class="lsm-printed">{html.escape(token.content)}</pre>'
        content = re.sub(r"\A(:[\w-]+:.*\n)+", "", token.content)
        if directive[1] == "math":
            return parser.render(f"$${content}$$")
        heading = parser.renderInline(directive[2] or directive[1].capitalize())
        return f'<div class="lsm-banner"><p><b>{heading}</b></p>{parser.render(content)}</div>'

    parser.add_render_rule("myst_role", render_role)
    parser.add_render_rule("myst_target", lambda *_: "")
    parser.add_render_rule("fence", render_fence)
    parser.add_render_rule("colon_fence", render_fence)
    return parser


@cache
def _read_references() -> Any:
    from pybtex.database import parse_file

    return parse_file(_BOOK / "references.bib").entries


def _get_authors_and_year(key: str) -> tuple[str, str]:
    from pybtex.richtext import Text

    if not (entry := _read_references().get(key)):
        return key, "n.d."
    people = entry.persons.get("author", [])
    names = [str(Text.from_latex(" ".join(p.prelast_names + p.last_names))) for p in people]
    authors = f"{names[0]} et al." if len(names) > 2 else join_words(names or [key])
    return authors, entry.fields.get("year", "n.d.")


def _embed_katex() -> str:
    directory = _BOOK / "_static" / "katex"

    def embed_font(match: re.Match[str]) -> str:
        font = b64encode((directory / match[1]).read_bytes()).decode()
        return f"url(data:font/woff2;base64,{font})"

    style = (directory / "katex.min.css").read_text(encoding="utf-8")
    style = re.sub(r"url\((fonts/[^)]+)\)", embed_font, style)
    scripts = [
        (files("sphinxcontrib") / name).read_text(encoding="utf-8")
        for name in ("katex.min.js", "auto-render.min.js")
    ]
    scripts.append(
        'document.querySelectorAll(".math").forEach(formula => renderMathInElement(formula));'
    )
    return f"<style>{style}</style>" + "".join(f"<script>{code}</script>" for code in scripts)
