"""The common classes of containers, with their LIRAa codes and their weights in the ranking."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from vbd.drone.annotations.structures import normalize_class_name
from vbd.io.tables import normalize_column_name


@dataclass(frozen=True)
class ContainerClass:
    """`code` is Brazil's container group: A1 is a raised tank and A2 one on the ground, which the agent determines."""

    code: str
    weight: float
    synonyms: tuple[str, ...] = ()


CONTAINER_CLASSES = {
    "watertank": ContainerClass("A1/A2", 1.0, ("tank", "caixadagua", "caixadeagua", "tanque")),
    "tire": ContainerClass("D1", 0.8, ("tyre", "pneu")),
    "pool": ContainerClass("C", 0.6, ("swimmingpool", "piscina")),
    "bucket": ContainerClass("B", 0.6, ("balde",)),
    "bottle": ContainerClass("D2", 0.3, ("garrafa",)),
}
_UNKNOWN_CLASS = ContainerClass("", 0.6)


def get_container_class(label: str, codes: Mapping[str, str], weights: Mapping[str, float]) -> ContainerClass:
    """Return the class of `label`. `codes` and `weights` override its values, by class name."""
    default = CONTAINER_CLASSES.get(_find_common_name(label), _UNKNOWN_CLASS)
    key = normalize_class_name(label)
    return replace(
        default,
        code={normalize_class_name(other): code for other, code in codes.items()}.get(key, default.code),
        weight={normalize_class_name(other): weight for other, weight in weights.items()}.get(key, default.weight),
    )


def list_reviewable_classes(labels: Iterable[str]) -> list[str]:
    """Return the distinct `labels`, followed by the common classes that they lack."""
    classes = list(dict.fromkeys(labels))
    common_names = set(map(_find_common_name, classes))
    return [*classes, *(name for name in CONTAINER_CLASSES if name not in common_names)]


def _find_common_name(label: str) -> str:
    """Return the key of `label` in `CONTAINER_CLASSES`, or an empty text."""
    name = normalize_column_name(label)
    return next((key for key, item in CONTAINER_CLASSES.items() if name in (key, *item.synonyms)), "")
