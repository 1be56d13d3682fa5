"""Translation, and number and date formatting, for reports.

Every YAML file of this package is a catalog whose entries are `English: [Portuguese, Italian, Spanish, French]`.
"""

import re
from dataclasses import dataclass
from datetime import date
from functools import cache
from importlib.resources import files

import yaml
from babel.dates import format_date, format_interval
from babel.numbers import format_decimal, get_decimal_symbol

from vbd.io.tables import normalize_column_name

LANGUAGES = ("en", "pt", "it", "es", "fr")
CLASS_CATALOG = "classes.yaml"
NOTE_CATALOG = "notes.yaml"

Catalog = dict[str, list[str]]


@dataclass(frozen=True)
class Translator:
    """Translates English messages into `language`."""

    language: str = "en"

    def __call__(self, message: str, **values: object) -> str:
        """Translate `message` and fill its placeholders from `values`. Raises `KeyError` for an unknown message."""
        return self._select([message, *_merge_catalogs()[message]]).format(**values)

    def translate_class(self, label: str) -> str:
        """Translate a class name. In English, and for a class that the catalog lacks, return `label` unchanged."""
        return label if self.language == "en" else self._select(_find_class_names(label))

    def translate_note(self, note: str) -> str:
        """Translate a job's note, which is stored in English, by the template that it matches.

        The values in a note may be notes themselves. Text that matches no template is returned unchanged.
        """
        if self.language == "en":
            return note
        for pattern, texts in _compile_note_templates():
            if match := pattern.fullmatch(note):
                values = {name: self.translate_note(value) for name, value in match.groupdict().items()}
                return self._select(texts).format(**values)
        return note

    def format_number(self, value: object, digits: int | None = None) -> str:
        """Format a float with `digits` decimals and the language's decimal separator, and other values with `str`."""
        if not isinstance(value, float):
            return str(value)
        text = f"{value:g}" if digits is None else f"{value:.{digits}f}"
        return text.replace(".", self.decimal_separator)

    def format_count(self, count: int) -> str:
        """Format `count` with the language's thousands separator."""
        return format_decimal(count, locale=self.language)

    def format_percent(self, fraction: float | None) -> str | None:
        return None if fraction is None else f"{fraction:.0%}"

    def format_date(self, day: date) -> str:
        """Format `day` with the month's name, so that the order of day and month is unambiguous."""
        return format_date(day, "medium", locale=self.language)

    def format_date_range(self, first_day: date, last_day: date) -> str:
        if first_day == last_day:
            return self.format_date(first_day)
        return format_interval(first_day, last_day, "yMMMd", locale=self.language)

    @property
    def decimal_separator(self) -> str:
        return _get_decimal_separator(self.language)

    def _select(self, texts: list[str]) -> str:
        return texts[LANGUAGES.index(self.language)]


ENGLISH = Translator()


@cache
def load_catalogs() -> dict[str, Catalog]:
    """Return the catalogs by file name."""
    catalog_files = (file for file in files(__package__).iterdir() if file.name.endswith(".yaml"))
    return {file.name: yaml.safe_load(file.read_bytes()) for file in sorted(catalog_files, key=str)}


@cache
def _merge_catalogs() -> Catalog:
    return {message: texts for catalog in load_catalogs().values() for message, texts in catalog.items()}


@cache
def _compile_note_templates() -> list[tuple[re.Pattern[str], list[str]]]:
    return [
        (re.compile(re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>.+?)", re.escape(template))), [template, *texts])
        for template, texts in load_catalogs()[NOTE_CATALOG].items()
    ]


@cache
def _find_class_names(label: str) -> list[str]:
    """Return the names of the class `label` in the order of `LANGUAGES`."""
    for english_name, translated_names in load_catalogs()[CLASS_CATALOG].items():
        names = [english_name, *translated_names]
        if normalize_column_name(label) in map(normalize_column_name, names):
            return names
    return [label] * len(LANGUAGES)


@cache
def _get_decimal_separator(language: str) -> str:
    return get_decimal_symbol(language)
