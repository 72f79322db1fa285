"""The form in which class labels and column names are compared."""


def normalise_label(label: object) -> str:
    """Fold the case of `label`, strip it, and collapse its inner whitespace.

    >>> normalise_label(" Mica  Schist")
    'mica schist'
    """
    return " ".join(str(label).split()).casefold()
