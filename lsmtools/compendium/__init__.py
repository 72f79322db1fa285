"""`Chapter`, through which a notebook shows and saves its results."""

import lazy_loader

# Imported on first use, so that the command line does not wait for pandas.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
