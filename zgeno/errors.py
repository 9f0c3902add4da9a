"""The errors that zgeno raises for a cause that the user can mend."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from itertools import islice


class ZgenoError(Exception):
    """Base of all errors whose message is written for the user."""


class InputError(ZgenoError, ValueError):
    """A file, dataset or argument cannot be used as given."""


class StoreError(ZgenoError):
    """A store cannot be opened or written."""


class CorruptChunkError(StoreError):
    """A chunk is missing, or its bytes are not those that were written."""


def examples(values: Iterable[object], most: int = 5) -> str:
    """Quote the first few values for a message."""
    shown = [repr(str(value)) for value in islice(values, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def unknown_name(what: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, suggesting the nearest."""
    by_fold = {str(candidate).casefold(): str(candidate) for candidate in known}
    folded = str(name).casefold()
    nearest = [alias for alias in (folded, folded.removeprefix("chr"), "chr" + folded) if alias in by_fold]
    nearest = nearest or get_close_matches(folded, list(islice(by_fold, 50_000)), n=1)
    if nearest:
        is_cut = nearest[0].startswith(f"{folded},")
        hint = " In a list on the command line, a name with a comma needs double quotes of its own." * is_cut
        return InputError(f"Unknown {what} {str(name)!r}. Did you mean {by_fold[nearest[0]]!r}?{hint}")
    listed = examples(by_fold.values(), 8) or "none"
    return InputError(f"Unknown {what} {str(name)!r}. Known: {listed}{'.' * (len(by_fold) <= 8)}")


def require_result(result: object, variable: str, makers: str) -> None:
    if variable not in getattr(result, "data_vars", ()):
        raise InputError(
            f"Give the whole Dataset that {makers} returns: this {type(result).__name__} has no {variable}."
        )


def counted(number: int, plural: str) -> str:
    """Such as "1,204 variants" or "1 variant"."""
    return f"{number:,} {plural.removesuffix('s') if number == 1 else plural}"


def one_of(what: str, name: str, known: Collection[str]) -> str:
    """A choice of the user's in lower case, as all that are `known` are."""
    if str(name).lower() not in known:
        raise unknown_name(what, name, known)
    return name.lower()
