"""How a notebook shows its results and saves them."""

import re
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from string.templatelib import Template
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import pandas as pd
from IPython.display import display

from lsmtools.compendium import figure_output, table_output
from lsmtools.compendium._runner.notebooks import find_summary_file
from lsmtools.compendium._runner.results import METRIC_COLUMNS, METRIC_KEY
from lsmtools.compendium.markup import escape_html, fill_jinja, fill_template, strip_html
from lsmtools.errors import InputError, RunError, format_choices

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lsmtools.compendium._runner.output_queue import OutputQueue
    from lsmtools.sites import Site

SPLITS = ("training", "random", "spatial", "temporal", "transfer")
_MIN_QUEUED_ROW_COUNT = 50_000  # a shorter table is written in less time than a fork takes


@dataclass
class RunContext:
    """What the runner sets in a kernel before the first cell. JupyterLab leaves the defaults."""

    output_directory: Path | None = None
    notebook_directory: Path = Path()
    dpi: int | None = None
    output_queue: OutputQueue | None = None
    chapters: list[Chapter] = field(default_factory=list)


run_context = RunContext()


class Chapter:
    """A notebook's sentences, tables, figures, maps and scores, about one or more sites.

    It shows the same outputs in JupyterLab as under `lsm run`. A plain DataFrame or figure also
    reaches the report and the book: use `table` or `figure` to give it a name and a caption.

    Parameters
    ----------
    site, *other_sites
        The sites that the results are about. None is ignored. If any is simulated, every table,
        figure and map is labelled so.
    out
        The output directory. By default it is the `--out` of `lsm run`, and elsewhere nothing
        is saved.
    dpi
        If given, each figure is saved as a PNG of this resolution, and as a PDF whose rasters have
        it. It also becomes Matplotlib's `savefig.dpi`, from which maps take their level of detail.
        By default it is the `-p dpi` of `lsm run`. What is shown stays at 130 dpi.

    Attributes
    ----------
    labels : dict
        The labels that tables show in place of column names and values.
    metrics : pandas.DataFrame
        The rows of `metrics.csv`.

    Examples
    --------
    >>> page = Chapter(out=getfixture("tmp_path"))
    >>> page.labels["gwr"] = "Geographically weighted"
    >>> page.table("aurocs", pd.Series({"gwr": 0.8126}, name="AUROC"), show=False)
    >>> (page.out / "tables" / "aurocs.csv").read_text().split()
    [',AUROC', 'gwr,0.8126']
    """

    def __init__(
        self,
        site: Site | None = None,
        *other_sites: Site | None,
        out: str | Path | None = None,
        dpi: int | None = None,
    ) -> None:
        self.sites = [item for item in (site, *other_sites) if item is not None]
        self.simulated = any(item.simulated for item in self.sites)
        self._out = Path(out) if out else run_context.output_directory
        self.dpi = run_context.dpi if dpi is None else dpi
        figure_output.check_dpi(self.dpi)
        if self.dpi and self._out:
            import matplotlib.backends.backend_pdf  # now, or each figure's fork would import it

            matplotlib.rcParams["savefig.dpi"] = self.dpi
        self.labels: dict[Any, str] = {}
        self.metrics = pd.DataFrame(columns=METRIC_COLUMNS)
        if run_context.output_directory:
            run_context.chapters.append(self)

    @property
    def out(self) -> Path | None:
        """The output directory, or None. Reading this waits until every result so far is saved."""
        _wait_for_outputs()
        return self._out

    def introduce(self) -> None:
        """Show for each site whether it is real, whose data it is, and its notes.

        Examples
        --------
        >>> from lsmtools.simulate import small_site
        >>> Chapter(small_site("sim-inje", getfixture("tmp_path"))).introduce()
        {...SIMULATED...}
        """
        for site in self.sites:
            _display_html(_render_banner(site), "banner")

    def say(self, template: str | Template, /, **values: Any) -> None:
        """Show Markdown with values in it. No character of a value acts as markup.

        Parameters
        ----------
        template
            A t-string, or text with `str.format` fields. A list reads "a, b and c".
        **values
            The values of the fields, if `template` is not a t-string.

        Examples
        --------
        >>> gain, events = -0.0312, ["2012", "2019"]
        >>> Chapter().say(t"The gain is {gain:.2f} on {events}.")
        {...'The gain is −0.03 on 2012 and 2019.'}
        """
        _display_html(f'<div class="lsm-say">{fill_template(template, values)}</div>', "sentence")

    def summarise(self, file_name: str, values: Mapping[str, Any]) -> None:
        """Show a Jinja Markdown file, filled with values that stay text.

        Parameters
        ----------
        file_name
            A file beside the notebook, or else beside the shipped notebooks. In it,
            `{{ auroc | format(".2f") }}` formats a number.
        values
            The values of the names that the file uses.

        Examples
        --------
        >>> path = getfixture("tmp_path") / "study_summary.md"
        >>> _ = path.write_text("{% if auroc > 0.5 %}Better than random.{% endif %}")
        >>> Chapter().summarise(str(path), {"auroc": 0.8})
        {...'Better than random.'}
        """
        if not (path := find_summary_file(file_name, run_context.notebook_directory)):
            raise InputError(f"file_name {file_name!r} does not exist beside the notebook.")
        markup = fill_jinja(path.read_text(encoding="utf-8"), values)
        _display_html(f'<div class="lsm-say">{markup}</div>', "sentence")

    def table(
        self,
        name: str,
        frame: pd.DataFrame | pd.Series,
        caption: str | Template = "",
        digits: int = 3,
        show: bool = True,
        signed: bool = False,
        **values: Any,
    ) -> None:
        """Save `tables/NAME.csv` in full precision, and show the table rounded.

        In what is shown, `labels` replaces names, and adjacent columns `mean` and `std` (or
        `value` and `sd`) are joined, as are `ci_low` and `ci_high`.

        Parameters
        ----------
        name
            The file name, without a suffix.
        frame
            The table. Its geometry is dropped, and so is an index of unnamed integers.
        caption, **values
            Markdown, as for `say`.
        digits
            The number of decimals shown.
        show
            If false, the table is only saved.
        signed
            Whether positive numbers show a plus sign, as differences should.

        Examples
        --------
        >>> gains = pd.DataFrame({"mean": [0.0213], "std": [0.0141]}, index=["gwr"])
        >>> Chapter().table("gains", gains, "Gain in AUROC.", signed=True)
        {...+0.021 ± 0.014...}
        """
        table, index_count = table_output.flatten_table(frame)
        path = self._get_path("tables", name, ".csv")
        if queue := run_context.output_queue:
            queue.wait_for(path)
        if self._out and queue and len(table) >= _MIN_QUEUED_ROW_COUNT:
            queue.submit(path, partial(table_output.write_csv, table, path))
        elif self._out:
            table_output.write_csv(table, path)
        if show:
            caption = self._render_caption(caption, values)
            self._display_table(table, index_count, caption, digits, signed, path.name)

    def judge_claims(
        self, claims: Mapping[str, Mapping[str, Any]], caption: str | Template, margin: float = 0.01
    ) -> None:
        """Show and save `tables/claims.csv`: a paper's figures beside ours, each with a verdict.

        Parameters
        ----------
        claims
            For each claim that an effect is positive: the `paper`'s figure and `ours` by the same
            protocol, as text or t-strings; what the stricter check measures (`check`); and its
            `effect`, a row of `validation.summarise_draws`, or None if the site cannot test it.
        caption
            Markdown, as for `say`. The rule of the verdicts is added to it.
        margin
            The smallest effect that matters, as for `validation.judge_effect`.

        Examples
        --------
        >>> gain = pd.Series({"value": 0.03, "ci_low": 0.01, "ci_high": 0.05})
        >>> row = dict(paper="+0.05", ours="+0.04", check="Gain on new ground", effect=gain)
        >>> Chapter().judge_claims({"Rainfall helps": row}, "AUROC.")
        {...+0.010 to +0.050...supported...}
        """
        from lsmtools.compendium.claims import build_claims_table, render_claims

        table = build_claims_table(claims, margin)
        self.table("claims", table, show=False)
        markup = render_claims(table, self._render_caption(caption, {}), margin)
        _display_html(markup, "table", file="claims.csv", row_count=len(table))

    def figure(
        self, name: str, fig: Figure, caption: str | Template, main: bool = False, **values: Any
    ) -> None:
        """Save `figures/NAME.png`, and with `dpi` also `NAME.pdf`. Show the figure and close it.

        The sites' titles are in the files' metadata. Only simulated data gets a visible label.

        Parameters
        ----------
        name
            The file name, without a suffix.
        fig
            A Matplotlib figure or axes, or a seaborn grid.
        caption, **values
            Markdown, as for `say`.
        main
            Whether this figure represents the page when its data is not available for a rerun.

        Examples
        --------
        >>> from matplotlib.figure import Figure
        >>> page = Chapter(out=getfixture("tmp_path"))
        >>> page.figure("blank", Figure((1, 1)), "No data.")
        {'image/png': ...
        >>> [path.name for path in page.out.glob("figures/*")]
        ['blank.png']
        """
        caption = self._render_caption(caption, values)
        self._display_figure(name, fig.figure, strip_html(caption), main)
        _display_html(
            f'<p class="lsm-caption">{caption}</p>', "main caption" if main else "caption"
        )

    def explore(
        self,
        data: Any,
        caption: str | Template,
        event: str | None = None,
        *,
        site: Site | None = None,
        column: str | None = None,
        cmap: Any = None,
        limits: tuple[float, float] | None = None,
        class_map: Any = None,
        rate: tuple[float, str] | None = None,
        **values: Any,
    ) -> None:
        """Show a map to pan, zoom and read by pointer or keyboard. It needs no network.

        A reading is the cell's value, as `map` saves it, to three significant digits or more. A
        layer of over 1.5 million cells is shown as the mean, or the most frequent class, of square
        blocks of cells, and every reading says so. A table's rows are drawn on an image 900 pixels
        long: of rows that share a pixel, one is read.

        Parameters
        ----------
        data
            A layer, a GeoDataFrame of polygons, or a list of these for the reader to switch
            between. A lazy layer is computed once more. As for `maps.write_map`, a layer's `attrs`
            may set the `limits` of its scale or the `colours` of its classes.
        caption, **values
            Markdown, as for `say`.
        event
            The event whose landslides are drawn. By default, all events.
        site
            The site that `data` covers. By default, the first of the chapter.
        column
            The column that colours the polygons.
        cmap
            The first layer's Matplotlib colour map, or a colour per class.
        limits
            The minimum and maximum of the first layer's colour scale.
        class_map
            The first layer's classes, such as a result of `maps.classify`. They colour the map
            and its legend, and a reading gives the class beside the value.
        rate
            A multiplier and a unit, such as `(1e6 / 30**2, "landslides per km²")`. A reading of the
            first layer also gives the value times the multiplier, in that unit.

        Examples
        --------
        >>> from lsmtools.simulate import small_site
        >>> site = small_site("sim-inje", getfixture("tmp_path"))
        >>> Chapter(site).explore(site.dem, "Elevation.")
        {'text/html': '<iframe ...
        """
        from lsmtools.compendium.explorer import render_explorer

        if not (site := site or next(iter(self.sites), None)):
            raise InputError("explore needs a site. Pass one to Chapter, or here as `site=`.")
        frame = render_explorer(data, site, event, column, cmap, limits, class_map, rate)
        caption = self._render_caption(caption, values)
        _display_html(f'{frame}<p class="lsm-caption">{caption}</p>', "explorer")

    def map(self, name: str, data: Any) -> None:
        """Save a layer as `maps/NAME.tif`, or a GeoDataFrame as `maps/NAME.gpkg`.

        Parameters
        ----------
        name
            The file name, without a suffix.
        data
            A DataArray or a GeoDataFrame. It is not computed if nothing is saved.

        Examples
        --------
        >>> from lsmtools.simulate import small_site
        >>> directory = getfixture("tmp_path")
        >>> site = small_site("sim-inje", directory)
        >>> Chapter(site, out=directory).map("elevation", site.dem)
        >>> (directory / "maps" / "elevation.tif").exists()
        True
        """
        if not self._out:
            return
        from lsmtools.maps import write_map

        data = data.copy(deep=False)
        if self.simulated:
            data.attrs = {**data.attrs, "simulated": "Simulated data: not a real place"}
        suffix = ".gpkg" if isinstance(data, pd.DataFrame) else ".tif"
        write_map(data, self._get_path("maps", name, suffix))

    def file(self, name: str) -> Path:
        """Return the path at which to write any other result.

        Parameters
        ----------
        name
            A path inside the output directory, which is temporary if nothing is saved.

        Examples
        --------
        >>> page = Chapter(out=getfixture("tmp_path"))
        >>> page.file("model.json").parent.samefile(page.out)
        True
        """
        if {"figures", "tables"} & set(Path(name).parts):
            _wait_for_outputs()
        return self._resolve_path(name)

    def score(self, frame: pd.DataFrame) -> None:
        """Add rows to `metrics.csv`, replacing earlier rows with the same key.

        Parameters
        ----------
        frame
            The key is in the columns `model`, `trained_on`, `tested_on`, `split` and `metric`, and
            the score in `value`. Its spread `sd` and its 95% interval, `ci_low` to `ci_high`, are
            optional. `split` is "training", "random", "spatial", "temporal" or "transfer".

        Examples
        --------
        >>> page = Chapter()
        >>> key = dict(model="lasso", trained_on="2012", tested_on="2019", split="temporal")
        >>> page.score(pd.DataFrame([key | {"metric": "auroc", "value": 0.81}]))
        >>> page.metrics["value"].tolist()
        [0.81]
        """
        rows = table_output.flatten_table(frame)[0]
        if missing := [name for name in [*METRIC_KEY, "value"] if name not in rows]:
            raise InputError(f"The scores lack the column {', '.join(missing)}. Add it.")
        rows = rows.reindex(columns=METRIC_COLUMNS).astype(dict.fromkeys(METRIC_COLUMNS[5:], float))
        keys = rows[METRIC_KEY].astype(object).fillna("").astype(str)
        rows[METRIC_KEY] = keys.map(table_output.escape_formula)
        if unknown := sorted(set(rows["split"]) - set(SPLITS)):
            raise InputError(f"{unknown[0]!r} is not a split. {format_choices(unknown[0], SPLITS)}")
        if len(duplicates := rows.loc[rows.duplicated(METRIC_KEY), METRIC_KEY]):
            raise InputError(
                f"Several scores are for {', '.join(duplicates.iloc[0])}. "
                "Give their mean as `value` and their SD as `sd`, or give them distinct keys."
            )
        path, earlier = self._resolve_path("metrics.csv"), self.metrics
        if self._out and self._out == run_context.output_directory and path.exists():
            # The chapters of one run share the file.
            converters = dict.fromkeys(METRIC_KEY, str)
            earlier = pd.read_csv(path, converters=converters)
        combined = pd.concat([earlier, rows]) if len(earlier) else rows
        self.metrics = combined.drop_duplicates(METRIC_KEY, keep="last", ignore_index=True)
        table_output.write_csv(self.metrics, path)

    @cached_property
    def _temporary_directory(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory(prefix="lsm-")

    def _resolve_path(self, name: str) -> Path:
        directory = (self._out or Path(self._temporary_directory.name)).resolve()
        path = (directory / name).resolve()
        if directory not in path.parents:
            raise InputError(f"name must be a path inside the output directory, got {name!r}.")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def _get_path(self, subdirectory: str, name: str, suffix: str) -> Path:
        # An event's name may hold any character. Percent-encoding keeps distinct names distinct.
        stem = re.sub(r'[\x00-\x1f<>:"/\\|?*%]', lambda match: f"%{ord(match[0]):02X}", str(name))
        return self._resolve_path(f"{subdirectory}/{stem}{suffix}")

    def _render_caption(self, template: str | Template, values: Mapping[str, Any]) -> str:
        label = '<strong class="lsm-simulated">Simulated data.</strong> ' if self.simulated else ""
        return label + fill_template(template, values, inline=True)

    def _display_table(
        self,
        table: pd.DataFrame,
        index_count: int,
        caption: str,
        digits: int = 3,
        signed: bool = False,
        file_name: str | None = None,
    ) -> None:
        markup = table_output.render_table(table, index_count, caption, self.labels, digits, signed)
        # A Series that is one row of a sample has the coordinates' names in its index.
        names = [
            *table.columns,
            *(table.iloc[: table_output.MAX_ROWS, 0] if table.shape[1] == 2 else ()),
        ]
        kind = "locations" if table_output.has_coordinates(names) else "table"
        is_short = len(table) <= table_output.MAX_ROWS
        details: dict[str, Any] = {"row_count": len(table)}
        if file_name and self._out == run_context.output_directory:
            details["path"] = f"tables/{file_name}"
            if kind == "table" and is_short:
                details["file"] = file_name  # `lsm verify` compares it
        elif is_short:
            details["csv"] = table_output.format_csv(table)  # the book's download
        _display_html(markup, kind, **details)

    def _display_figure(self, name: str, figure: Any, alt_text: str, main: bool = False) -> None:
        from matplotlib import pyplot

        titles = [site.title for site in self.sites]
        label = "Simulated data" if self.simulated else ""
        title = " · ".join(filter(None, [label, *titles]))
        dpi = self.dpi if self._out else None
        path = self._get_path("figures", name, ".png")

        figure.stale = False

        def save_figure() -> bytes:
            if figure.stale:  # only when the task is repeated
                raise RunError("its worker was killed, and the figure has changed since.")
            png, files = figure_output.render_figure(figure, title, label, dpi)
            for suffix, content in files.items() if self._out else ():
                path.with_suffix(suffix).write_bytes(content)
            return png

        details = {"kind": "main figure" if main else "figure", "path": f"figures/{path.name}"}
        if queue := run_context.output_queue:  # the runner inserts the image afterwards
            details["queued"], png = queue.submit(path, save_figure), b""
        else:
            png = save_figure()
        pyplot.close(figure)
        bundle = {"image/png": b64encode(png).decode(), "text/plain": alt_text}
        display(bundle, metadata={"image/png": {"alt": alt_text}, "lsm": details}, raw=True)


def _wait_for_outputs() -> None:
    if run_context.output_queue:
        run_context.output_queue.wait()


def _display_html(markup: str, kind: str, **details: Any) -> None:
    bundle = {"text/html": markup, "text/plain": strip_html(re.sub(r"</t[dh]>\s*", "\t", markup))}
    display(bundle, metadata={"lsm": {"kind": kind, **details}}, raw=True)


def _render_banner(site: Site) -> str:
    kind, label = ("simulated", "SIMULATED") if site.simulated else ("real", "Real place")
    spec = site.spec
    lines = [f'<p><strong class="lsm-badge">{label}</strong> <b>{escape_html(site.title)}</b></p>']
    lines += [f"<p>{escape_html(note)}</p>" for note in spec.notes.split("\n\n") if note.strip()]
    lines += [
        f'<p class="lsm-credit">{heading}: {escape_html(text)}</p>'
        for heading, text in [("Data", spec.credit), ("Licence", spec.licence)]
        if text
    ]
    if site.input_notes:
        items = "".join(f"<li>{escape_html(note)}</li>" for note in site.input_notes)
        lines.append(
            f"<details><summary>How the files were read</summary><ul>{items}</ul></details>"
        )
    style = f"border-left:4px solid {'#d98200' if site.simulated else '#2a8a7a'};padding-left:1em"
    return f'<div class="lsm-banner {kind}" style="{style}">{"".join(lines)}</div>'
