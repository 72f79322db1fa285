"""The plausibility of InSAR readings: their fill values and their unit."""

import re
from pathlib import Path

import numpy as np

from lsmtools.errors import InputError, MissingMetadataError
from lsmtools.sites import fill_values
from lsmtools.sites.notes import record_note
from lsmtools.sites.spec import Insar

_MM_PER_UNIT = {"mm": 1, "cm": 10, "m": 1000}
_BYTE_LIMITS = (127, -127, -128, 254, 255)  # also the motion of an ordinary landslide, in mm
_SAMPLE_SIZE = 1_000_000
# Radar noise alone exceeds the first, and phase decorrelates long before the second.
_MIN_TYPICAL_MM, _MAX_TYPICAL_MM = 0.3, 1000


def mask_declared_readings(values: np.ndarray, source: Insar) -> None:
    """Apply `nodata:` and `valid_range:` in place. The zeros of a reference date are readings."""
    is_reference = _find_reference_dates(values) if 0 in source.nodata else False
    fill_values.mask_declared_values(values, source)
    if np.any(is_reference):
        values[~np.isnan(values).all(axis=1, keepdims=True) & is_reference] = 0


def check_fill_values(values: np.ndarray, name: str, path: Path, source: Insar) -> None:
    """Raise if a value that the entry does not declare probably stands for no data."""
    # Every sentinel is at least this large, so most files need no search.
    large, counts = np.unique(values[(values >= 90) | (values <= -90)], return_counts=True)
    suspects = []
    is_sentinel = fill_values.is_among(large, fill_values.SENTINELS)
    isolated = fill_values.find_isolated_sentinels(values, source) if is_sentinel.any() else []
    for value, count in zip(large[is_sentinel], counts[is_sentinel], strict=True):
        is_isolated = fill_values.is_among(value, isolated)
        # Within the range of real motion, a fill value is far more frequent than its neighbours.
        is_neighbour = (np.abs(large - value) < abs(value) / 10) & ~is_sentinel
        is_spike = count >= 10 * (counts[is_neighbour].mean() if is_neighbour.any() else 1)
        if (is_isolated and count > 2) if value in _BYTE_LIMITS else (is_isolated or is_spike):
            suspects.append(float(str(value)))
    if _has_excess_zeros(values):
        suspects.append(0.0)
    if suspects := [value for value in suspects if value not in source.not_nodata]:
        count = fill_values.is_among(values, suspects).sum()
        evidence = f"{count:,} of {values.size:,} values of {name}"
        raise fill_values.build_fill_error(path, source, suspects, evidence)


def get_mm_per_unit(file_unit: str, path: Path, source: Insar) -> int:
    """The millimetres in one unit of the readings: that of `units:`, or else `file_unit`."""
    unit = re.sub(r"\s*(/|per)\s*(y|yr|years?|a)$|\s+(yr?|a)\^?-1$", "", file_unit.strip().lower())
    unit = re.sub(r"^(m)illi|^(c)enti|et(?:er|re)s?$", r"\1\2", unit)
    if (unit := source.units or unit) not in _MM_PER_UNIT:
        problem = (
            f"is in {file_unit!r}, which is neither a length nor a length per year"
            if file_unit
            else "does not state its unit"
        )
        raise MissingMetadataError(
            f"{path} {problem}. Add `units:` (mm, cm or m) to `insar:` in site.yml.",
            "units",
            "of the motion: mm, cm or m",
        )
    return _MM_PER_UNIT[unit]


def check_magnitude(millimetres: np.ndarray, scale: int, path: Path, source: Insar) -> None:
    """Raise if the readings, multiplied by `scale`, are implausible and `units:` is not set."""
    sample = np.abs(_sample_readings(millimetres))
    if len(sample := sample[sample > 0]) < 5:
        return
    median, upper = np.quantile(sample, [0.5, 0.95])
    unit = next(name for name, size in _MM_PER_UNIT.items() if size == scale)
    if upper < _MIN_TYPICAL_MM:
        evidence, likely_unit = f"95% of its values are under {upper:.2g} mm", "m"
    elif median > _MAX_TYPICAL_MM:
        evidence, likely_unit = f"half of its values exceed {median:,.0f} mm", "mm"
    else:
        return
    if source.units:
        record_note(path, f"With `units: {unit}`, {evidence}.")
        return
    problem = f"{path}: read in {unit}, {evidence}, which is implausible for InSAR."
    if likely_unit == unit:
        raise InputError(
            f"{problem} Check for a fill value, and declare it with `nodata:`. "
            f"If the values are correct, {source.suggest_key('units', unit)}."
        )
    raise MissingMetadataError(
        f"{problem} If they are in {likely_unit}, {source.suggest_key('units', likely_unit)}. "
        f"If they are correct, add `units: {unit}`.",
        "units",
        f"read in {unit}, {evidence}",
        likely_unit,
    )


def _sample_readings(values: np.ndarray) -> np.ndarray:
    return values[:: 1 + values.size // _SAMPLE_SIZE].ravel()


def _find_reference_dates(values: np.ndarray) -> np.ndarray:
    """Which dates of a time series are 0 at every point."""
    if values.ndim == 1:
        return np.array(False)
    return (np.fmin.reduce(values) == 0) & (np.fmax.reduce(values) == 0)


def _has_excess_zeros(values: np.ndarray) -> bool:
    """Whether 0 is far more frequent than rounding explains, as when it marks masked pixels."""
    sample = values[:: 1 + values.size // _SAMPLE_SIZE]
    if values.ndim == 2:
        sample = sample[:, ~_find_reference_dates(sample)]
    zero_count = int((sample == 0).sum())
    others, counts = np.unique(sample[np.abs(sample) > 0], return_counts=True)
    neighbour_count = int(counts[np.argsort(np.abs(others))[:4]].max(initial=1))
    # The reference point is 0 throughout, so one row of zeros is expected.
    threshold = max(0.05 * sample.size, 10 * neighbour_count, 2 * int(sample[0].size))
    return len(counts) >= 20 and zero_count > threshold
