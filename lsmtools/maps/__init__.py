"""From a fitted model to a map, its classes and its file."""
