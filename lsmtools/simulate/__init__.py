"""Simulated sites: a short recipe becomes an ordinary site folder whose truth is known."""

from lsmtools.simulate.generator import simulate
from lsmtools.simulate.recipe import Recipe, read_recipe, recipe_names
from lsmtools.simulate.sites import simulated_site, small_site
from lsmtools.simulate.truth import planted, true_coefficient, true_susceptibility

__all__ = [
    "Recipe",
    "planted",
    "read_recipe",
    "recipe_names",
    "simulate",
    "simulated_site",
    "small_site",
    "true_coefficient",
    "true_susceptibility",
]
