"""The sections of a report, and the conversion of their tables to the data that the page's script renders."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from vbd.report.translations import Translator


class Tag(NamedTuple):
    """A table cell with a colored dot before its text."""

    text: str
    color: str


class Link(NamedTuple):
    """A table cell that links to a `url` relative to the page."""

    text: str
    url: str


@dataclass(frozen=True)
class Column:
    """A table column that shows `field` of each row.

    Kinds other than `text` and `number`: an `id` is what a search for an integer finds, a `bar` is a count with a bar,
    a `tag` is a `Tag`, a `link` is a `Link`, a `photo` is a URL relative to the page, and a `position` is "LAT, LON".

    `visibility` is `minor` for a column that is hidden on a phone, `detail` for one that is only on the row's card, and
    `blank` for one that is only printed.
    """

    field: str
    title: str
    kind: Literal["text", "number", "id", "bar", "tag", "link", "photo", "position"] = "text"
    visibility: Literal["", "minor", "detail", "blank"] = ""
    digits: int | None = None
    is_filterable: bool = False

    def to_json(self, rows: Sequence[Mapping[str, Any]], translator: Translator) -> dict[str, Any]:
        """Return the text of each cell, and in `attributes` the color of each tag or the URL of each link."""
        values = [row.get(self.field) for row in rows]
        attributes = {}
        if self.kind in ("tag", "link"):
            attributes = dict(value for value in values if value)
            texts = [value.text if value else "" for value in values]
        else:
            texts = ["" if value is None else translator.format_number(value, self.digits) for value in values]
        return {
            "title": self.title,
            "kind": self.kind,
            "visibility": self.visibility,
            "isFilterable": self.is_filterable,
            "texts": texts,
            "attributes": attributes,
        }


@dataclass(frozen=True)
class Section:
    """Paragraphs, PNG images and a table. Images are square unless `is_wide`. An empty section is omitted.

    A row's optional `key` links it to the marker or shape with the same key. `tab` is the title of the tab that shows
    the section; a page whose sections all have the same one has no tabs.
    """

    title: str
    columns: Sequence[Column] = ()
    rows: Sequence[Mapping[str, Any]] = ()
    images: Sequence[bytes] = ()
    hint: str = ""
    is_wide: bool = False
    paragraphs: Sequence[str] = ()
    tab: str = ""

    @property
    def is_empty(self) -> bool:
        return not (self.rows or self.images or self.paragraphs)

    def table_to_json(self, translator: Translator) -> dict[str, Any]:
        return {
            "columns": [column.to_json(self.rows, translator) for column in self.columns],
            "keys": [row.get("key", "") for row in self.rows],
        }


def select_filled_columns(columns: Sequence[Column], rows: Sequence[Mapping[str, Any]]) -> list[Column]:
    """Return the columns that have a value in some row, and those that are meant to be blank."""
    return [
        column
        for column in columns
        if column.visibility == "blank" or any(row.get(column.field) not in (None, "") for row in rows)
    ]
