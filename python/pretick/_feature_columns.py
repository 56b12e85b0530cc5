"""Finds a model's features among a table's columns, by the rules of src/compiler/feature-names.ts."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

from ._bundle import PretickError
from ._ports import quote_names

_Respell = Callable[[str], str]


def _bare(name: str) -> str:
    return re.sub(r"^column\((.*)\)$", r"\1", re.sub(r"\s*([(),])\s*", r"\1", name.strip()))


def _separated(name: str) -> str:
    return re.sub(r"_?(\W)_?", r"\1", re.sub(r'[\s,;:\[\]{}"<_]+', "_", _bare(name)))


def _trimmed(name: str) -> str:
    return _separated(name).strip("_")


def _without_punctuation(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name).strip("_")


# What to make of a feature's name and of a heading before comparing them, the strictest first.
_EXACT: list[tuple[_Respell, _Respell]] = [(str, str), (_bare, _bare)]
_REWRITTEN: list[tuple[_Respell, _Respell]] = [
    *_EXACT,
    (_separated, _separated),
    (_trimmed, lambda name: _without_punctuation(_bare(name))),
    (_trimmed, _without_punctuation),
    (str, lambda name: re.sub(r"\W", "", name, flags=re.ASCII)),
]


def _closest(names: Sequence[str], spelling: str, headings: Sequence[str]) -> list[list[int]]:
    """For each feature, the places of the headings that spell it most closely."""
    found: list[list[int]] = [[] for _ in names]
    for case in (str, str.lower):
        for listed, other in _REWRITTEN if spelling == "rewritten" else _EXACT:
            places: dict[str, list[int]] = {}
            for place, heading in enumerate(headings):
                places.setdefault(other(case(heading)), []).append(place)
            found = [own or places.get(listed(case(name)), []) for own, name in zip(found, names, strict=True)]
            if all(found):
                return found
    return found


@lru_cache(maxsize=16)
def feature_columns(names: tuple[str, ...], spelling: str, headings: tuple[str, ...]) -> Sequence[int]:
    """The column of each feature. Where the model only numbers its features, other headings go by position."""
    places = _closest(names, spelling, headings)
    missing = [name for name, own in zip(names, places, strict=True) if not own]
    if missing and spelling == "automatic":
        return range(len(headings))
    if missing:
        raise PretickError(
            f"the table has no column for the model's features {quote_names(missing)}; "
            f"rename its columns, or give an array with all {len(names)} in the model's order"
        )
    columns = [own[0] for own in places]
    doubtful = [name for name, own in zip(names, places, strict=True) if len(own) > 1 or columns.count(own[0]) > 1]
    if doubtful:
        raise PretickError(f"the table is ambiguous about which column is the model's feature {quote_names(doubtful)}")
    return columns
