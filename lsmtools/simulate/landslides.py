"""Where a recipe's slopes fail, and the outlines that a mapper would draw."""

from typing import Any

import numpy as np
import shapely
from scipy.special import expit

from lsmtools.errors import InputError
from lsmtools.simulate.fields import make_smooth_field, standardise_values
from lsmtools.simulate.recipe import Classes, Outlines
from lsmtools.simulate.study_area import StudyArea

VERTEX_COUNT = 12


def make_coefficient_variation(study_area: StudyArea, factor: str) -> np.ndarray:
    """How far a factor's coefficient lies from its mean at each cell, per standard deviation."""
    shape, rng = study_area.shape, study_area.make_rng("varying", factor)
    return study_area.recipe.varying[factor] * make_smooth_field(shape, max(shape), rng)


def compute_log_odds(study_area: StudyArea, event: str) -> tuple[np.ndarray, list[dict[str, Any]]]:
    """An event's log-odds at every cell, without the intercept, and a row for each term."""
    recipe, terms = study_area.recipe, []
    # Edge cells have no slope, so that every model would drop a landslide there.
    total = np.full(study_area.shape, np.nan, np.float32)
    total[1:-1, 1:-1] = 0
    for factor, effect in recipe.get_event_law(event).items():
        values, layer = study_area.get_factor(factor, event), recipe.layers.get(factor)
        row: dict[str, Any] = {"event": event, "factor": factor}
        if isinstance(effect, dict):
            assert isinstance(layer, Classes)
            effects = {label: effect.get(label, 0.0) for label in layer.shares}
            total += np.array(list(effects.values()), np.float32)[values]
            terms += [row | {"class": k, "effect": v, "per_unit": v} for k, v in effects.items()]
            continue
        scaled, sd = standardise_values(values)
        varies = recipe.varying.get(factor, 0.0)
        variation = make_coefficient_variation(study_area, factor) if varies else 0
        total += scaled * (effect + variation)
        terms.append(row | {"effect": effect, "per_unit": effect / sd, "sd": sd, "varies": varies})
    return total, terms


def draw_failures(
    study_area: StudyArea, event: str, log_odds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The flat indices of the cells that fail, and each cell's probability of failing.

    A cell fails when its log-odds plus logistic noise pass a threshold, which is the logistic
    model exactly. The threshold is put where the recipe's number of landslides pass it.
    """
    count = study_area.recipe.landslides[event]
    is_eligible = study_area.surveyed & np.isfinite(log_odds)
    if count > is_eligible.sum() / 2:
        raise InputError(
            f"The recipe {study_area.recipe.name}: `landslides.{event}` must be at most half of "
            f"the {is_eligible.sum():,} cells that can fail, got {count:,}. Reduce it, or increase "
            "`area_km2`."
        )
    rng = study_area.make_rng("failure", event)
    latent = rng.logistic(size=log_odds.shape).astype(np.float32) + log_odds
    latent[~is_eligible] = -np.inf
    threshold = np.partition(latent.ravel(), -count)[-count]
    cells = np.flatnonzero(latent >= threshold)[:count]
    # The threshold is itself a draw: the probabilities are those that add up to the count.
    for _ in range(4):
        p = expit(log_odds[is_eligible] - threshold)
        threshold += np.float32((p.sum(dtype=float) - count) / np.sum(p * (1 - p), dtype=float))
    return cells, expit(log_odds - threshold)


def make_outlines(
    study_area: StudyArea, event: str, cells: np.ndarray, size: Outlines
) -> np.ndarray:
    """An irregular oval running downhill from each cell, in columns and rows."""
    rng, z = study_area.make_rng("outlines", event), study_area.heights
    row, col = np.divmod(cells, z.shape[1])
    area = size.median_m2 / study_area.recipe.cell_size**2 * _draw_lognormal(rng, 0.8, len(cells))
    elongation = 1 + (size.median_elongation - 1) * _draw_lognormal(rng, 0.7, len(cells))
    half_length = np.sqrt(area * elongation / np.pi)[:, None]
    angles = np.linspace(0, 2 * np.pi, VERTEX_COUNT, endpoint=False)
    roughness = rng.uniform(0.85, 1.15, (len(cells), VERTEX_COUNT))
    across = np.sin(angles) / elongation[:, None] * roughness
    # Points are complex numbers, column + row i, so that a product turns them downhill.
    downhill = (z[row, col - 1] - z[row, col + 1]) + 1j * (z[row - 1, col] - z[row + 1, col])
    rotation = np.exp(1j * np.angle(downhill))[:, None]
    oval = half_length * (0.9 + np.cos(angles) + 1j * across) * rotation
    points = np.stack([oval.real + col[:, None], oval.imag + row[:, None]], axis=-1) + 0.5
    inner = (1.01, 1.01, z.shape[1] - 1.01, z.shape[0] - 1.01)
    ovals = shapely.intersection(shapely.polygons(points), shapely.box(*inner))
    return np.array([_clip_below_source(*args, z) for args in zip(ovals, row, col, strict=True)])


def _draw_lognormal(rng: np.random.Generator, log_sd: float, count: int) -> np.ndarray:
    return np.exp(log_sd * np.clip(rng.standard_normal(count), -3, 3))


def _clip_below_source(
    oval: shapely.Polygon, row: int, col: int, heights: np.ndarray
) -> shapely.Polygon:
    """The oval without cells as high as its source, which would be read as the source."""
    left, top, right, bottom = (int(edge) for edge in oval.bounds)
    rows, cols = np.nonzero(heights[top : bottom + 1, left : right + 1] >= heights[row, col])
    if len(rows) == 1:
        return oval
    rows, cols = rows + top, cols + left
    boxes = shapely.box(cols - 0.01, rows - 0.01, cols + 1.01, rows + 1.01)
    boxes = boxes[((rows != row) | (cols != col)) & shapely.intersects(oval, boxes)]
    parts = shapely.get_parts(oval.difference(shapely.union_all(boxes)))
    return parts[shapely.intersects_xy(parts, col + 0.5, row + 0.5).argmax()]
