"""A site's InSAR, divided among its events."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from lsmtools.errors import InputError, MissingMetadataError, format_choices
from lsmtools.sites.insar import COMPONENT_NAMES, read_insar
from lsmtools.sites.insar_points import reject_keys
from lsmtools.sites.notes import record_note
from lsmtools.sites.spec import Insar

if TYPE_CHECKING:
    from lsmtools.sites.site import Site

MIN_DATES = 3
_YEAR = np.timedelta64(31_557_600, "s")
_PERIOD = re.compile(r"(19|20)\d\d((-\d\d){0,2}|\d{4})")


def read_event_motion(site: Site) -> dict[str, xr.Dataset]:
    """A site's InSAR for each event, cut to the event's dates where the file has dates."""
    source = site.spec.insar
    if source is None:
        raise InputError(f"{site.name} has no InSAR. Add `insar:` to its site.yml.")
    for event in source.periods.keys() - site.events:
        advice = format_choices(event, site.events)
        raise InputError(f"{site.path}: `periods:` names {event!r}, which is no event. {advice}")
    entries = {
        event: site.resolve(source, event)
        for event in site.events
        if source.periods.get(event) != "none"
    }
    if not entries:
        raise InputError(f"{site.path}: `periods:` leaves no event with InSAR. Remove `insar:`.")
    has_file_per_event = "{event}" in f"{source.path}{source.layer}"
    datasets: dict[tuple[Path, str], xr.Dataset] = {}
    motion = {}
    for event, (path, entry) in entries.items():
        if (key := (path, entry.model_dump_json())) not in datasets:
            datasets[key] = _read_entry(path, entry, site)
        motion[event] = datasets[key]
        if "displacement" in motion[event]:
            motion[event] = _select_period(motion[event], event, has_file_per_event, path, site)
        elif event in source.periods:
            reject_keys(path, entry, "a file of velocities without dates", "periods")
    points = next(iter(motion.values())).drop_dims("date", errors="ignore")
    unobserved = points.drop_vars("velocity", errors="ignore").assign(
        displacement=(("point", "date"), np.empty((points.sizes["point"], 0), np.float32)),
        date=pd.DatetimeIndex([]),
    )
    return {event: motion.get(event, unobserved) for event in site.events}


def describe_motion(site: Site) -> list[str]:
    """Lines for `lsm check`: the InSAR points that were read, and each event's velocities."""
    if site.spec.insar is None:
        return []
    lines = []
    for event, motion in site.motion.items():
        if motion.sizes.get("date") == 0:
            lines.append(f"InSAR of {event}: none, as `periods:` states.")
            continue
        counts = motion.attrs["left_out"].items()
        left_out = ", ".join(f"{count:,} ({cause})" for cause, count in counts if count)
        lines.append(
            f"InSAR: {site.get_path(site.spec.insar, event).name} ({motion.attrs['format']}), "
            f"{COMPONENT_NAMES[motion.attrs['component']]} motion at {motion.sizes['point']:,} "
            f"points. Left out: {left_out or 'none'}."
        )
        if "displacement" in motion:
            dates, velocity = _describe_dates(motion), fitted_velocity(motion["displacement"])
        else:
            dates, velocity = "no dates", motion["velocity"]
        lines.append(
            f"InSAR of {event}: {dates}; velocities from {float(velocity.min()):.1f} to "
            f"{float(velocity.max()):.1f} mm/year at {int(velocity.count()):,} points."
        )
    return list(dict.fromkeys(lines))


def fitted_velocity(displacement: xr.DataArray) -> xr.DataArray:
    """The slope per year of a line through each point's readings; NaN with under three of them.

    Parameters
    ----------
    displacement : xarray.DataArray
        Along `point` and `date`, as `read_insar` gives it. A missing reading is NaN.

    Examples
    --------
    >>> dates = pd.date_range("2020-01-01", periods=4, freq=pd.Timedelta(days=365.25))
    >>> series = xr.DataArray([[0, 2, np.nan, 6]], {"date": dates}, ("point", "date"))
    >>> fitted_velocity(series).to_numpy().round(3).tolist()
    [2.0]
    """
    years = (displacement["date"] - np.datetime64("2000-01-01")) / _YEAR
    years = years.where(displacement.notnull())
    reading_count = years.count("date")
    years = years - years.sum("date") / reading_count.where(reading_count >= MIN_DATES)
    velocity = (years * displacement).sum("date") / (years**2).sum("date", min_count=1)
    return velocity.rename("velocity")


def _read_entry(path: Path, source: Insar, site: Site) -> xr.Dataset:
    if len(source.resolved_paths) > 1:
        names = ", ".join(file.name for file in source.resolved_paths[:5])
        raise InputError(
            f"{site.path}: `insar:` names {len(source.resolved_paths)} files ({names}). Name one: "
            "tracks and components differ in direction and reference point, so they are not merged."
        )
    motion = read_insar(path, source, site.grid)
    if (component := motion.attrs["component"]) != "los" and not source.component:
        options = component.split(" or ")
        alternative = " (or `component: up`)" if len(options) > 1 else ""
        raise MissingMetadataError(
            f"{path} is an EGMS level 3 tile of {COMPONENT_NAMES[component]} motion, not of line "
            f"of sight. Name a level 2 file or, to use this one, "
            f"{source.suggest_key('component', options[0])}{alternative}.",
            "component",
            f"an EGMS level 3 tile: {component}",
            None if alternative else component,
        )
    return motion


def _select_period(
    motion: xr.Dataset, event: str, has_own_file: bool, path: Path, site: Site
) -> xr.Dataset:
    """The dates of `event`, which must be enough to fit a velocity."""
    assert site.spec.insar
    dates, ends = motion.indexes["date"], site.spec.insar.periods.get(event)
    is_named_by_date = bool(_PERIOD.fullmatch(event))
    scope, selected = f"for {event!r}", motion
    if ends or is_named_by_date or not (has_own_file or len(site.events) == 1):
        start, end = _parse_period(ends or (event, event), event, site.path)
        # An event's own file is used whole, unless its dates are plainly those of another time.
        if ends or not has_own_file or dates[0] > end or dates[-1] < start - _YEAR:
            scope = f"in the period of {event!r} ({start:%Y-%m-%d} to {end:%Y-%m-%d})"
            selected = motion.sel(date=slice(start, end))
    elif not has_own_file:
        record_note(path, "The event has no period, so all dates are used, even after it.")
    reading_count = int(selected["displacement"].count("date").max())
    if reading_count < MIN_DATES:
        example = f"[{dates[0]:%Y-%m-%d}, {dates[-1]:%Y-%m-%d}]"
        raise InputError(
            f"{path} has {_describe_dates(motion)}, but at most {reading_count} readings of a "
            f"point {scope}; a velocity needs {MIN_DATES}. Name another file, or give `insar` in "
            f"site.yml the event's dates, as in `periods: {{{event}: {example}}}`. "
            f"If the event has no InSAR, write `periods: {{{event}: none}}`."
        )
    return selected


def _parse_period(
    ends: Sequence[Any], event: str, site_path: Path
) -> tuple[pd.Timestamp, pd.Timestamp]:
    """From the start of the first day, month or year named to the end of the last."""
    example = f"periods: {{{event}: [2020-01-01, 2020-12-31]}}"
    problem = f"{site_path}: the dates of {event!r} are not clear. Give `insar:` `{example}`."
    if not all(_PERIOD.fullmatch(str(end)) for end in ends):
        raise InputError(problem)
    try:
        start, end = pd.Period(str(ends[0])).start_time, pd.Period(str(ends[1])).end_time
    except ValueError as error:
        raise InputError(problem) from error
    if end < start:
        raise InputError(problem)
    return start, end


def _describe_dates(motion: xr.Dataset) -> str:
    dates = motion.indexes["date"]
    return f"{len(dates)} dates from {dates[0]:%Y-%m-%d} to {dates[-1]:%Y-%m-%d}"
