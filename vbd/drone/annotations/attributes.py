"""Mapping of an annotation tool's free-form attributes to `ATTRIBUTE_NAMES`: open, and holds water."""

import re
from collections.abc import Iterable
from functools import lru_cache
from unicodedata import normalize

from vbd.drone.boxes import ATTRIBUTE_NAMES

AttributeValues = tuple[bool | None, ...]
"""The value of each of `ATTRIBUTE_NAMES`, or None if it is not annotated."""
UNKNOWN_ATTRIBUTES: AttributeValues = (None,) * len(ATTRIBUTE_NAMES)

_ATTRIBUTE_PATTERNS = {
    ("open", True): "open(ed)?|uncovered|(abert|abiert|apert|destampad|destapad|scopert)[oa]",
    ("open", False): "closed|covered|cover|lid|sealed|(fechad|tampad|cerrad|tapad|chius|copert)[oa]|tam?pa|coperchio",
    ("holds_water", True): "water|full|filled|agua|acqua|(chei|llen|pien)[oa]",
    ("holds_water", False): "empty|dry|(vazi|vaci|vuot|sec)[oa]",
}
_NEGATION_WORDS = {"no", "not", "non", "nao", "without", "sem", "sin", "senza"}
_STOP_WORDS = {"is", "has", "have", "with", "holds", "contains", "standing", "tank", "watertank", "tem", "com", "con"}
_GENERIC_NAMES = {"state", "status", "condition", "content", "contents", "estado", "stato"}
_BOOLEAN_LITERALS = {
    **dict.fromkeys(["true", "yes", "1", "sim", "si"], True),
    **dict.fromkeys(["false", "no", "0", "nao"], False),
}


def parse_attributes(attributes: Iterable[tuple[object, object]]) -> AttributeValues:
    """Parse (name, value) pairs. An attribute with contradictory values is None."""
    parsed = {_parse_attribute(str(name), str(value)) for name, value in attributes}
    candidates = [[value for value in (True, False) if (name, value) in parsed] for name in ATTRIBUTE_NAMES]
    return tuple(values[0] if len(values) == 1 else None for values in candidates)


@lru_cache(1024)
def _parse_attribute(name: str, value: str) -> tuple[str, bool] | None:
    """Parse the forms `open: true` and `lid: open`. Return None if a word is unknown, as in `covered_by_trees`."""
    name_words = _split_words(name)
    value_words = _split_words(value)
    boolean = _BOOLEAN_LITERALS.get(" ".join(value_words))
    if boolean is not None:
        match = _match_attribute_pattern(name_words)
        return match and (match[0], match[1] == boolean)
    if all(word in _GENERIC_NAMES | _STOP_WORDS or _match_attribute_pattern([word]) for word in name_words):
        return _match_attribute_pattern(value_words)
    return None


def _match_attribute_pattern(words: list[str]) -> tuple[str, bool] | None:
    phrase = " ".join(word for word in words if word not in _NEGATION_WORDS | _STOP_WORDS)
    is_negated = not _NEGATION_WORDS.isdisjoint(words)
    for (name, value), pattern in _ATTRIBUTE_PATTERNS.items():
        if re.fullmatch(pattern, phrase):
            return name, value != is_negated
    return None


def _split_words(text: str) -> list[str]:
    ascii_text = normalize("NFKD", text[:200]).encode("ascii", "ignore").decode()
    return re.findall("[a-z0-9]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", ascii_text).lower())
