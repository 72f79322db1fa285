"""One visual style. A function takes `ax` and returns it."""
