"""The package's exceptions, and the parts that their messages share."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class InputError(ValueError):
    """Input is invalid or probably wrong.

    The message names the file or value, the cause and the remedy. `lsm` prints it without a
    traceback, and exits with status 2.

    Examples
    --------
    >>> from lsmtools import open_site
    >>> try:
    ...     open_site("missing/site.yml")
    ... except InputError as error:
    ...     print(str(error).partition(" ")[2])
    does not exist. `lsm init DIRECTORY` drafts a site file.
    """


class MissingMetadataError(InputError):
    """A file lacks metadata, which `key` in its site-file entry must supply."""

    def __init__(self, message: str, key: str = "", hint: str = "", value: object = None) -> None:
        super().__init__(message)
        self.key, self.hint, self.value = key, hint, value


class RunError(RuntimeError):
    """A notebook or the book failed. The message gives the cause in a few lines."""


def format_choices(name: object, choices: Iterable[object]) -> str:
    """The end of a message about an unknown `name`: the closest of `choices`, then all of them.

    >>> format_choices("slpoe", ["aspect", "slope"])
    "Did you mean 'slope'? The choices are: aspect, slope."
    """
    names = {str(choice).casefold(): str(choice) for choice in choices}
    closest = get_close_matches(str(name).casefold(), names, n=1)
    hint = f"Did you mean {names[closest[0]]!r}? " if closest else ""
    return f"{hint}The choices are: {', '.join(names.values()) or 'none'}."


def format_validation_error(error: ValidationError, keys: Iterable[str] = ()) -> str:
    """Each of pydantic's errors after its dotted key. `keys` are the valid top-level keys."""
    problems = []
    for details in error.errors():
        location, problem = details["loc"], details["msg"].removeprefix("Value error, ")
        if details["type"] == "extra_forbidden" and len(location) == 1 and keys:
            problem = f"there is no such key. {format_choices(location[0], keys)}"
        problems.append(f"`{'.'.join(map(str, location))}`: {problem}" if location else problem)
    return "; ".join(problems)
