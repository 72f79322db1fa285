"""Screening, scores, curves and comparisons."""
