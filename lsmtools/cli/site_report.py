"""Everything that a site's files hold, and everything that is wrong with them, at once."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from io import BytesIO
from pathlib import Path

import dask.threaded
import numpy as np
import pandas as pd
import xarray as xr
import yaml
from scipy import ndimage

from lsmtools import locations
from lsmtools.catalogue import find_site_file
from lsmtools.factors import stack
from lsmtools.forking import BackgroundTask
from lsmtools.sampling import accounting
from lsmtools.sites import Site
from lsmtools.sites.grid import get_dask_array, get_valid_mask
from lsmtools.sites.inventory import KEPT
from lsmtools.sites.motion import describe_motion
from lsmtools.sites.plausibility import Problems, find_file_problems, find_problems
from lsmtools.sites.table_site import load_site

OVERVIEW_NAME = "site-overview.png"
_SOFTWARE_TAG = "lsm check"
_MAX_LISTED_CLASSES = 12


def check_site(name: str, image_path: Path | None = None) -> tuple[str, bool]:
    """A report on a site, and whether it is free of problems.

    The overview goes to `image_path`: by default beside a user's site file, or else here.
    """
    problems = Problems()
    lines: list[str] = []

    def report_site() -> None:
        site = load_site(find_site_file(name))
        overview = tasks.enter_context(closing(BackgroundTask(partial(_draw_overview, site))))
        problems.extend(find_problems(site))
        # Each section that can be made helps to judge the problems; the rest repeat them.
        section_problems = Problems()
        beside = site.path.parent if Path(name).exists() else Path()
        for section in (
            _describe_grid(site),
            _describe_layers(site),
            _describe_landslides(site, problems),
            _describe_monitoring(site),
            _save_overview(overview, image_path or _find_free_path(beside / OVERVIEW_NAME)),
        ):
            section_problems.run_check(lines.extend, section)
        if site.input_notes:
            lines.extend(["", "Notes", *(f"- {note}" for note in site.input_notes)])
        problems.extend([] if problems else section_problems)

    # Without a named scheduler, dask imports `distributed` to look for a cluster.
    with dask.config.set(scheduler=dask.threaded.get), ExitStack() as tasks:
        if not problems.run_check(report_site):
            problems.run_check(lambda: find_file_problems(find_site_file(name), problems))
    heading = f"{len(problems)} problem{'s' * (len(problems) > 1)}" if problems else "No problems."
    return "\n".join([*lines, "", heading, *(f"- {p}" for p in problems)]).strip(), not problems


def _describe_grid(site: Site) -> Iterator[str]:
    yield site.title + " (simulated data)" * site.simulated
    yield from ["", *(f"{key}: {text}" for key, text in site.summary().items())]


def _describe_layers(site: Site) -> Iterator[str]:
    layers = [site.dem] if site.has_dem else []
    for name in site.spec.layers:
        Problems().run_check(lambda key: layers.append(site.layer(key)), name)
    yield from ["", _tabulate_coverage(site, layers).to_string(index=False)]
    for layer in layers:
        if classes := layer.attrs.get("classes"):
            names = [*classes[:_MAX_LISTED_CLASSES], *["…"] * (len(classes) > _MAX_LISTED_CLASSES)]
            yield f"Classes of {layer.name}: {'; '.join(names)}"


def _describe_landslides(site: Site, problems: Problems) -> Iterator[str]:
    terrain = [_mask_incomplete_windows(site.dem).rename("slope")] if site.has_dem else []
    counts = accounting(site, stack(*site.layers(), *terrain))
    table = counts.reset_index()
    if dates := site.event_dates:
        table["first date"] = [
            dates[event].iloc[0] if event in dates else "" for event in counts.index
        ]
        table["last date"] = [
            dates[event].iloc[-1] if event in dates else "" for event in counts.index
        ]
    text = counts.iloc[0].to_string() if site.is_table else table.to_string(index=False)
    yield from ["", text]
    for event in counts.index[counts[KEPT] == 0]:
        problems.append(f"No landslide of {event!r} has every layer's value: see the coverage.")
    if not problems:
        yield from ["", "Notebooks", *_list_notebooks(site, counts[KEPT])]


def _mask_incomplete_windows(dem: xr.DataArray) -> xr.DataArray:
    """The DEM in the cells that have a slope. `terrain.slope` would take a second to load numba."""
    erode = partial(ndimage.binary_erosion, structure=np.ones((3, 3)))
    is_valid = get_dask_array(get_valid_mask(dem))
    return dem.where(
        is_valid.map_overlap(erode, depth=1, boundary=False, meta=np.empty((0, 0), bool))
    )


def _describe_monitoring(site: Site) -> Iterator[str]:
    if site.spec.gauges:
        positions, rainfall = site.gauges
        yield from ["", f"Gauges: {len(positions):,}"]
        for event, values in rainfall.items():
            yield f"  {event}: {values.count():,} report, {values.min():.5g} to {values.max():.5g}"
    if site.spec.insar:
        yield from ["", *describe_motion(site)]


def _save_overview(overview: BackgroundTask[bytes], path: Path) -> Iterator[str]:
    if not (png := overview.wait()):
        return
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(png)
        yield from ["", f"Overview: {path}"]
    except OSError as error:  # no fault of the site's
        yield from ["", f"Overview: not saved to {path} ({error.strerror}). Use --picture."]


def _tabulate_coverage(site: Site, layers: list[xr.DataArray]) -> pd.DataFrame:
    ground = site.surveyed() & get_valid_mask(site.base)
    cells, rows = max(int(ground.sum()), 1), []
    for layer in layers:
        if classes := layer.attrs.get("classes"):
            holds = f"{len(classes)} class{'es' * (len(classes) > 1)}"
        else:
            low, high, units = float(layer.min()), float(layer.max()), layer.attrs.get("units", "")
            holds = f"{low:.5g} to {high:.5g} {units}".strip()
        rows.append(
            (layer.name, f"{int((get_valid_mask(layer) & ground).sum()) / cells:.1%}", holds)
        )
    return pd.DataFrame(rows, columns=["layer", "covers, of surveyed ground", "holds"])


def _list_notebooks(site: Site, kept: pd.Series) -> Iterator[str]:
    text = (locations.SHIPPED / "notebooks" / "needs.yml").read_text(encoding="utf-8")
    for name, needs in yaml.safe_load(text).items():
        lacks = {
            "rasters": site.is_table and not needs.get("table"),
            "a DEM": needs.get("dem") and not site.has_dem and not site.is_table,
            "coordinates": needs.get("coordinates") and not site.has_coordinates,
            f"{needs.get('events')} events": not site.is_table
            and len(kept) < needs.get("events", 0),
            f"{needs.get('landslides')} landslides": kept.sum() < needs.get("landslides", 0),
            f"{needs.get('per_event')} landslides an event": kept.min() < needs.get("per_event", 0),
        }
        missing = " and ".join(what for what, is_lacking in lacks.items() if is_lacking)
        note = f"needs {missing}" if missing else needs.get("note")
        if not missing and not site.has_spatial_folds:
            note = "with random folds only"
        yield f"  {'no ' if missing else 'yes'}  {name}" + (f" ({note})" if note else "")


def _find_free_path(path: Path) -> Path:
    """`path`, unless a file that `lsm check` did not draw has that name."""
    while path.exists() and _SOFTWARE_TAG.encode() not in path.read_bytes()[:400]:
        path = path.with_stem(path.stem + "-new")
    return path


def _draw_overview(site: Site) -> bytes:
    if not site.has_coordinates:
        return b""
    import matplotlib

    matplotlib.use("agg")
    from lsmtools.plots.maps import plot_site
    from lsmtools.plots.style import use_style

    use_style()
    ax = plot_site(site)
    ax.set_title(site.title + " (simulated data)" * site.simulated)
    ax.get_figure(root=True).savefig(  # type: ignore[union-attr]
        buffer := BytesIO(),
        format="png",
        dpi=150,
        bbox_inches="tight",
        metadata={"Software": _SOFTWARE_TAG},
        pil_kwargs={"compress_level": 1},
    )
    return buffer.getvalue()
