"""Tables, datasets, folds and maps as pandas DataFrames. Each function imports its libraries when called."""

import os
from typing import TYPE_CHECKING, Any

from vbd.errors import InvalidFileError
from vbd.runtime.summary import Summary

if TYPE_CHECKING:
    import pandas as pd
    from upath import UPath

OutputDirectory = Summary | str | os.PathLike[str]
_TEXT_COLUMNS = ("site", "region", "zone", "group")


def store_data_frame(value: Any) -> Any:
    """Return the URI of a CSV copy of a DataFrame, in this process's memory. Return any other value unchanged."""
    if not hasattr(value, "to_csv"):
        return value
    from upath import UPath

    from vbd.io.hashing import compute_cache_key

    content = value.to_csv(index=any(value.index.names)).encode()
    uri = f"memory://{compute_cache_key(content)}/DataFrame"
    UPath(uri).write_bytes(content)
    return uri


def open_table(out: OutputDirectory, name: str) -> "pd.DataFrame":
    """Return a CSV file of a job's results, such as `predictions`, `held_out`, `scores` or `2024-07-01/zones`."""
    import io

    import pandas as pd

    from vbd.io.files import read_file_bytes
    from vbd.io.tables import unescape_cell

    content = read_file_bytes(_resolve_directory(out) / f"{name.removesuffix('.csv')}.csv")
    table = pd.read_csv(
        io.BytesIO(content), dtype=dict.fromkeys(_TEXT_COLUMNS, str), keep_default_na=False, na_values=[""]
    )
    for column in table.select_dtypes(exclude=["number", "bool"]):
        table[column] = table[column].map(unescape_cell, na_action="ignore")
    return table


def open_dataset(out: OutputDirectory) -> "pd.DataFrame":
    """Return the catches of `satellite_extract`, indexed by source row, with their columns and mean reflectances."""
    import pandas as pd

    from vbd.satellite.data.dataset import Dataset
    from vbd.satellite.modeling.config import ModelConfig
    from vbd.satellite.modeling.model_card import compute_catch_spectra

    dataset = Dataset.from_directory(_resolve_directory(out))
    catches = dataset.catches
    table = pd.DataFrame(catches.to_rows(), index=pd.Index(catches.row_number, name="row"))
    table["date"] = pd.to_datetime(table["date"])
    columns: dict[str, Any] = {} if catches.count is None else {"count": catches.count}
    for name, texts in {**catches.attributes.by_name, **catches.attributes.by_role}.items():
        column = pd.Series(texts, table.index).replace("", None)
        numbers = pd.to_numeric(column.str.replace(",", "."), errors="coerce")
        columns.setdefault(name, numbers if numbers.count() == column.count() else column)
    patch_spec = dataset.metadata.patch_spec
    columns |= zip(
        patch_spec.bands, compute_catch_spectra(dataset, ModelConfig(patch_spec, "all", "mean")).T, strict=True
    )
    return table.join(pd.DataFrame(columns, table.index).drop(columns=table.columns, errors="ignore"))


def open_folds(out: OutputDirectory) -> "pd.DataFrame":
    """Return each catch's use in each fold of `satellite_train`, with the index of `open_dataset`."""
    return open_table(out, "folds").set_index("row")


def open_map(out: OutputDirectory, day: object = None) -> "pd.DataFrame":
    """Return the position and layers of each predicted cell of `satellite_scan` on `day`, by default the latest."""
    import numpy as np
    import pandas as pd

    from vbd.satellite.mapping.map_directory import MapDirectory
    from vbd.satellite.mapping.tiling import compute_cell_centers

    directory = MapDirectory(_resolve_directory(out))
    risk_map = directory.read_latest_map() if day is None else directory.read_map(str(day)[:10])
    if risk_map is None:
        raise InvalidFileError(directory.path, "has no published map" + ("" if day is None else f" of {day}"))
    rows, columns = np.nonzero(np.isfinite(risk_map.probability))
    lon, lat = compute_cell_centers(risk_map.grid, rows, columns)
    layers = dict(zip(risk_map.layer_names, risk_map.layers[:, rows, columns], strict=True))
    return pd.DataFrame({"latitude": lat, "longitude": lon, "date": str(risk_map.day), **layers})


def _resolve_directory(out: OutputDirectory) -> "UPath":
    from vbd.io.paths import resolve_path

    return resolve_path(out.out if isinstance(out, Summary) else str(out))
