"""A Matplotlib figure as a light image to show, and as the files that a paper needs."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from io import BytesIO
from operator import call
from typing import Any

from lsmtools.errors import InputError

SCREEN_DPI = 130
_DPI_LIMITS = 50, 1200
_MARGIN_INCHES = 0.1
_COMPRESS_LEVEL = 3  # of a PNG for print: 6% larger than at the default of 6
# A raster this fine goes into a PDF without resampling. A viewer may blur a coarser one.
_MIN_NATIVE_DPI = 100
_MAX_VECTOR_SHAPES = 5_000  # per collection; more make a PDF slow to open
_FIRST_CJK_CHARACTER = "\u2e80"


def check_dpi(dpi: int | None) -> None:
    """Raise if `dpi` is given, and too low to read or too high to fit in memory."""
    if dpi is not None and not _DPI_LIMITS[0] <= dpi <= _DPI_LIMITS[1]:
        raise InputError(f"dpi must be from {_DPI_LIMITS[0]} to {_DPI_LIMITS[1]}, got {dpi}.")


def render_figure(
    figure: Any, title: str, label: str, dpi: int | None
) -> tuple[bytes, dict[str, bytes]]:
    """Return a PNG to show and the content of its files, by suffix.

    `title` is only metadata. `label`, if any, is drawn below the figure, where it covers nothing.
    Without `dpi`, the only file is the PNG to show.
    """
    from lsmtools.parallel import run_tasks

    with _freeze_layout(figure, label) as bounds:
        options = {"bbox_inches": bounds, "facecolor": "white", "metadata": {"Title": title}}
        encode_png = partial(_encode_figure, figure, format="png", **options)
        encoders = [partial(encode_png, dpi=SCREEN_DPI)]
        if dpi:
            # Without a date, one seed gives one file.
            pdf_options = options | {"metadata": {"Title": title, "CreationDate": None}}
            encoders[:0] = [
                partial(_encode_pdf, figure, dpi=dpi, **pdf_options),
                partial(encode_png, dpi=dpi, pil_kwargs={"compress_level": _COMPRESS_LEVEL}),
            ]
        *contents, image = run_tasks(call, encoders, "Saving a figure", fork_only=True)
    files = dict(zip([".pdf", ".png"], contents, strict=True)) if dpi else {".png": image}
    return image, files


@contextmanager
def _freeze_layout(figure: Any, label: str) -> Iterator[Any]:
    """Lay the figure out once for all formats, add `label`, and yield the bounds in inches.

    With a layout engine or tight bounds, `savefig` resamples every image twice.
    """
    from matplotlib import rc_context
    from matplotlib.transforms import Bbox

    with ExitStack() as stack:
        stack.callback(figure.set_dpi, figure.dpi)
        figure.set_dpi(SCREEN_DPI)
        if engine := figure.get_layout_engine():
            engine.execute(figure)
            stack.callback(figure.set_layout_engine, engine)
        with rc_context({"figure.constrained_layout.use": False, "figure.autolayout": False}):
            figure.set_layout_engine(None)
            bounds = figure.get_tightbbox()
            if label:
                position = (bounds.x1, bounds.y0 - _MARGIN_INCHES / 2) / figure.get_size_inches()
                text = figure.text(*position, label, ha="right", va="top", size=8, color="0.3")
                stack.callback(text.remove)
                extent = text.get_window_extent().transformed(figure.dpi_scale_trans.inverted())
                bounds = Bbox.union([bounds, extent])
            yield bounds.padded(_MARGIN_INCHES)


def _encode_pdf(figure: Any, **options: Any) -> bytes:
    from matplotlib import rc_context
    from matplotlib.collections import Collection
    from matplotlib.image import AxesImage
    from matplotlib.text import Text

    for collection in figure.findobj(Collection):
        if max(len(collection.get_offsets()), len(collection.get_paths())) > _MAX_VECTOR_SHAPES:
            collection.set_rasterized(True)
    # Journals ask for TrueType (42), which the OpenType fonts of CJK scripts are not.
    characters = "".join(text.get_text() for text in figure.findobj(Text))
    font_type = 3 if max(characters, default="") >= _FIRST_CJK_CHARACTER else 42
    settings: Any = {"pdf.fonttype": font_type, "image.composite_image": False}
    with rc_context(settings), ExitStack() as stack:
        for image in figure.findobj(AxesImage):
            interpolation, inches = image.get_interpolation(), image.axes.bbox.width / figure.dpi
            is_fine = image.get_size()[1] >= _MIN_NATIVE_DPI * inches
            if is_fine and interpolation in ("auto", "antialiased", "nearest"):
                stack.callback(image.set_interpolation, interpolation)
                image.set_interpolation("none")
        return _encode_figure(figure, format="pdf", **options)


def _encode_figure(figure: Any, **options: Any) -> bytes:
    buffer = BytesIO()
    figure.savefig(buffer, **options)
    return buffer.getvalue()
