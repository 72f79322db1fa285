"""Conditioning factors: layers derived from a site, gathered with `stack`."""

from lsmtools.factors.stacking import stack, titles

__all__ = ["stack", "titles"]
