"""The data of the review tab, which `review_log.js` reads."""

from typing import Any

from vbd.drone.fieldwork.site_record import SiteRecord
from vbd.io.hashing import compute_cache_key
from vbd.report.drone.report_data import ReportData
from vbd.report.drone.site_list import list_photo_urls, project_sites
from vbd.report.translations import Translator


def build_review_data(data: ReportData, translator: Translator) -> dict[str, Any] | None:
    """Return the tab's data, or None if there is nothing to review or add.

    The browser keeps unsaved work under `scanKey`, which applying verdicts does not change. `revision` changes with
    them, which tells the page that its saved work has been applied.
    """
    if not (data.review_rows or (data.classes and data.survey_map.projection)):
        return None
    rows = []
    for site, position in zip(data.review_rows, project_sites(data.review_rows, data.survey_map), strict=True):
        photo_urls = [url for url in list_photo_urls(data, site) if url]
        csv_cells = site.id, site.predicted_label, site.score, site.lon, site.lat
        x, y = position or (None, None)
        rows.append((*csv_cells, x, y, site.origin, site.crop_path, photo_urls, _encode_verdict(site)))
    detections = sorted(
        (site.id, site.predicted_label, site.score, site.lon, site.lat)
        for site in data.review_rows
        if site.origin == "detected"
    )
    verdicts = sorted((site.id, site.verdict_text) for site in data.review_rows if site.verdict_text)
    return {
        "rows": rows,
        "classes": list(data.classes),
        "classNames": [translator.translate_class(label) for label in data.classes],
        "scanKey": compute_cache_key(detections, *(layer.image for layer in data.survey_map.layers)),
        "revision": compute_cache_key(verdicts),
    }


def _encode_verdict(site: SiteRecord) -> tuple[str | None, bool | None] | None:
    if site.is_rejected:
        return None, None
    return (site.label, site.verdict.is_open) if site.verdict else None
