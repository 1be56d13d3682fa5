"""The output directory of scheduled scans: a map per date, `latest.json`, and the state of an unfinished scan."""

import json
import re
from contextlib import suppress
from datetime import date

from rasterio.errors import RasterioError
from upath import UPath

from vbd.errors import InvalidFileError, check_keys
from vbd.io.files import remove_path, write_file, write_json
from vbd.ml.model_card import CARD_FILENAME, WEIGHTS_FILENAME, build_model_files
from vbd.satellite.mapping.risk_map import RiskMap
from vbd.satellite.modeling.trained_model import TrainedModel

RISK_FILE = "risk.tif"
LATEST_FILE = "latest.json"
WITHHELD_DIRECTORY = "withheld"
_READ_ERRORS = (FileNotFoundError, ValueError, KeyError, TypeError, RasterioError, InvalidFileError)


class MapDirectory:
    """The stored maps and the pending scan under `path`.

    A missing or damaged file reads as None, so that the next scan replaces it.
    """

    def __init__(self, path: UPath) -> None:
        self.path = path
        self._pending_directory = path / "work" / "pending"

    def write_pending(self, settings_key: str, model: TrainedModel, dates: list[date]) -> None:
        """Record the resolved model and dates, so that a killed scan with an alias or `--date latest` can resume."""
        files = build_model_files(model.card.model_dump(mode="json"), model.weights)
        for name in (WEIGHTS_FILENAME, CARD_FILENAME):
            write_file(self._pending_directory / name, files[name])
        scan = {"asked": settings_key, "model": model.uri, "dates": list(map(str, dates))}
        write_json(self._pending_directory / "scan.json", scan)

    def read_pending(self, settings_key: str) -> tuple[TrainedModel, list[date]] | None:
        """Return the model and dates of an unfinished scan, if it has the same `settings_key`."""
        with suppress(*_READ_ERRORS):
            path = self._pending_directory / "scan.json"
            scan = json.loads(path.read_bytes())
            check_keys(path, scan, ("asked", "model", "dates"))
            if scan["asked"] == settings_key:
                model = TrainedModel.from_directory(self._pending_directory, scan["model"])
                return model, list(map(date.fromisoformat, scan["dates"]))
        return None

    def remove_pending(self) -> None:
        remove_path(self._pending_directory / "scan.json")
        remove_path(self._pending_directory)

    def read_map(self, day: date | str) -> RiskMap | None:
        with suppress(*_READ_ERRORS):
            return RiskMap.from_cog((self.path / str(day) / RISK_FILE).read_bytes())
        return None

    def read_latest_map(self) -> RiskMap | None:
        """Return the map that `latest.json` names."""
        with suppress(*_READ_ERRORS):
            latest = json.loads((self.path / LATEST_FILE).read_bytes())
            return self.read_map(date.fromisoformat(latest["date"]))
        return None

    def read_previous_map(self, day: date) -> RiskMap | None:
        """Return the newest map before `day` that has a valid cell."""
        names = [entry.name for entry in self.path.iterdir() if re.fullmatch(r"\d{4}-\d\d-\d\d", entry.name)]
        maps = map(self.read_map, sorted((name for name in names if name < str(day)), reverse=True))
        return next((risk_map for risk_map in maps if risk_map and risk_map.valid_cell_count), None)
