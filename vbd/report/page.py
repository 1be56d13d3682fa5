"""Render a report as an HTML file that needs no network access."""

import json
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from importlib.resources import files
from pathlib import PureWindowsPath
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from vbd import __version__
from vbd.report.data_uri import embed_photos, to_data_uri
from vbd.report.map_view import MapView
from vbd.report.path_redaction import format_note
from vbd.report.sections import Section
from vbd.report.translations import Translator

REPORT_FILENAME = "report.html"
_MAX_NOTES = 50
_MAX_ROWS_WITHOUT_SCRIPT = 500
_STYLES = ("page", "map", "review", "print")
_SCRIPTS = (
    "common",
    "map_labels",
    "map_markers",
    "map",
    "cells",
    "search",
    "tables",
    "card",
    "review_log",
    "review",
    "main",
)


class Alert(NamedTuple):
    """A banner above the page's statistics. `headline` is translated, and `reason` is an English note."""

    headline: str
    reason: str


@dataclass(frozen=True)
class Page:
    """The contents of a report.

    `statistics` are the headline values, by their translated names, and `subtitles` follow the title. `photo_groups`
    have the images by the relative URL that cells use, most important group first. A group that does not fit in the
    page is loaded from those URLs. `review` is the data of the review tab.
    """

    title: str
    model: str | None
    statistics: Mapping[str, object]
    sections: Sequence[Section]
    notes: Sequence[object]
    map_view: MapView | None = None
    alert: Alert | None = None
    subtitles: Sequence[str] = ()
    photo_groups: Sequence[Mapping[str, bytes]] = ()
    review: Mapping[str, Any] | None = None

    @property
    def model_name(self) -> str:
        """The model's URI, or the last two components of its path: reports are shared, so they omit directories."""
        model = str(self.model)
        return model if model.startswith("models:/") else "/".join(PureWindowsPath(model).parts[-2:])

    def render_html(self, translator: Translator, base_map: str | None = None) -> bytes:
        """Return the page as UTF-8. `base_map` is a tile URL template, requested only once the reader enables it."""
        tile_url = urlsplit((base_map or "") if self.map_view and self.map_view.projection else "")
        tile_origin = f"{tile_url.scheme}://{tile_url.netloc}" if tile_url.netloc else ""
        styles = [_read_asset(f"styles/{name}.css") for name in _STYLES]
        scripts = ["".join(_read_asset(f"scripts/{name}.js") for name in _SCRIPTS)]
        if self.map_view:
            styles.insert(0, _read_asset("leaflet/leaflet.css"))
            scripts.insert(0, _read_asset("leaflet/leaflet.js"))
        sections = [section for section in self.sections if not section.is_empty]
        embedded_photos = embed_photos(self.photo_groups)
        has_linked_photos = any(url not in embedded_photos for group in self.photo_groups for url in group)
        data = {
            "tables": [section.table_to_json(translator) for section in sections],
            "map": self.map_view.to_json() if self.map_view else None,
            "tileUrl": base_map if tile_origin else None,
        }
        html = _load_template().render(
            page=self,
            _=translator,
            sections=sections,
            tabs=list(dict.fromkeys(section.tab for section in self.sections)),
            data=data,
            embedded_photos=embedded_photos,
            has_linked_photos=has_linked_photos,
            styles=styles,
            scripts=scripts,
            policy=_build_security_policy(scripts, tile_origin, has_linked_photos=has_linked_photos),
            tile_host=tile_url.hostname,
        )
        return html.encode(errors="replace")


def _build_security_policy(scripts: Sequence[str], tile_origin: str, *, has_linked_photos: bool) -> str:
    script_hashes = " ".join(f"'sha256-{b64encode(sha256(script.encode()).digest()).decode()}'" for script in scripts)
    photo_sources = "'self' file:" if has_linked_photos else ""
    return (
        f"default-src 'none'; style-src 'unsafe-inline'; script-src {script_hashes}; "
        f"img-src data: {photo_sources} {tile_origin}"
    )


@cache
def _read_asset(path: str) -> str:
    return (files(__package__) / "templates" / path).read_text("utf-8")


@cache
def _load_template() -> Template:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=StrictUndefined,
    )
    environment.filters |= {"to_data_uri": to_data_uri, "format_note": format_note, "to_json": _to_script_json}
    environment.globals |= {"version": __version__, "max_notes": _MAX_NOTES, "max_plain_rows": _MAX_ROWS_WITHOUT_SCRIPT}
    return environment.get_template("page.html")


def _to_script_json(value: object) -> str:
    """Serialize `value` for a `script` element, which any text could otherwise close with `</script>`."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", r"\u003c")
