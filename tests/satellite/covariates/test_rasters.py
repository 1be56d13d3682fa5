import json
from datetime import date, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Transformer
from scipy.io import netcdf_file

from tests.helpers.surveillance import write_layer
from vbd.errors import InputError
from vbd.geo.raster_series import RasterSeries
from vbd.satellite.covariates.lagged_means import compute_lagged_means, get_max_age_days
from vbd.satellite.covariates.schema import LAG_WINDOWS_DAYS

JUNE_1 = date(2024, 6, 1)
VALUES = np.arange(3 * 4 * 5, dtype="f4").reshape(3, 4, 5)
"""Three days of a grid whose rows run north from 43.0 and whose columns run east from 11.0, in steps of 0.1."""
COORDINATES = {"time": np.arange(3.0), "lat": 43 + np.arange(4) / 10, "lon": 11 + np.arange(5) / 10}
UNITS = {"time": "days since 2024-06-01 00:00:00", "lat": "degrees_north", "lon": "degrees_east"}


def sample_previous_day(source, lon, lat, days):
    raster = RasterSeries(str(source), "temperature")
    ordinals = np.array([day.toordinal() for day in days])
    lon, lat = np.broadcast_arrays(lon, lat, ordinals)[:2]
    return compute_lagged_means(raster, lon, lat, ordinals, [(1, 1)], raster.step_days)[:, 0].tolist()


def write_netcdf(path, variables):
    with netcdf_file(str(path), "w") as file:
        for name, values in COORDINATES.items():
            file.createDimension(name, len(values))
            variable = file.createVariable(name, "d", (name,))
            variable[:] = values
            variable.units = UNITS[name]
        for name, values in variables.items():
            variable = file.createVariable(name, "f", tuple(COORDINATES))
            variable[:] = values / 2
            variable.scale_factor = 2.0
    return path


def write_zarr(path, variables):
    for name, values in (COORDINATES | variables).items():
        (path / name).mkdir(parents=True)
        array = {"zarr_format": 2, "shape": values.shape, "chunks": values.shape, "dtype": values.dtype.str}
        array |= {"compressor": None, "fill_value": None, "order": "C", "filters": None}
        attributes = {"_ARRAY_DIMENSIONS": list(COORDINATES) if name in variables else [name]}
        (path / name / ".zarray").write_text(json.dumps(array))
        (path / name / ".zattrs").write_text(json.dumps(attributes | {"units": UNITS.get(name, "K")}))
        (path / name / ".".join("0" * values.ndim)).write_bytes(values.tobytes())
    (path / ".zgroup").write_text('{"zarr_format": 2}')
    return path


def test_directories_and_cubes_give_the_same_values(tmp_directory):
    for index, layer in enumerate(VALUES):
        write_layer(tmp_directory / f"tif/t{JUNE_1 + timedelta(index):%Y%m%d}.tif", layer[::-1], 10.95, 43.35, 0.1)
    sources = [tmp_directory / "tif"]
    for write_cube, suffix in ((write_netcdf, "nc"), (write_zarr, "zarr")):
        sources.append(write_cube(tmp_directory / f"one.{suffix}", {"t2m": VALUES}))
        sources.append(write_cube(tmp_directory / f"named.{suffix}", {"rain": -VALUES, "temperature": VALUES}))
        ambiguous = write_cube(tmp_directory / f"two.{suffix}", {"rain": -VALUES, "t2m": VALUES})
        sources.append(f"{ambiguous}|variable=t2m")
        with pytest.raises(InputError, match=r"has the variables (rain, t2m|t2m, rain)"):
            RasterSeries(str(ambiguous), "temperature")
    days = [JUNE_1 + timedelta(offset) for offset in range(4)]
    for source in sources:
        assert sample_previous_day(source, 11.31, 43.09, days) == pytest.approx([np.nan, *VALUES[:, 1, 3]], nan_ok=True)


def test_static_raster_is_read_in_its_own_crs_with_nodata(tmp_directory):
    path = write_layer(
        tmp_directory / "dem_20240601.tif", [[1, -9], [3, 4]], 4.4e6, 2.3e6, 1000, "EPSG:3035", nodata=-9
    )
    to_lonlat = Transformer.from_crs("EPSG:3035", "EPSG:4326", always_xy=True)
    lon, lat = to_lonlat.transform(4.4e6 + np.array([500, 1500, 1500, 2500]), 2.3e6 - np.array([500, 500, 1500, 500]))
    assert sample_previous_day(path, lon, lat, [date(2000, 1, 1)] * 4) == pytest.approx(
        [1, np.nan, 4, np.nan], nan_ok=True
    )
    global_path = write_layer(tmp_directory / "global.tif", [[1, 2]], 0, 90, 180)
    assert sample_previous_day(global_path, np.array([10, -155]), 19, [JUNE_1] * 2) == [1, 2]


@pytest.mark.parametrize("name", ["2024-{:02}", "2024{:02}01"])
def test_monthly_layer_is_unknown_until_its_month_ends(tmp_directory, name):
    for month in (5, 6, 7):
        write_layer(tmp_directory / f"rain_{name.format(month)}.tif", [[month]])
    assert sample_previous_day(tmp_directory, 11.01, 43.99, [date(2024, 6, 30), date(2024, 7, 1)]) == [5, 6]


@pytest.mark.parametrize(("second_name", "expected_message"), [("b", "has no date"), ("b_20240601", "second layer")])
def test_ambiguous_directory_is_rejected(tmp_directory, second_name, expected_message):
    for name in ("a_2024-06-01", second_name):
        write_layer(tmp_directory / f"{name}.tif", [[1]])
    with pytest.raises(InputError, match=expected_message):
        RasterSeries(str(tmp_directory), "rain")


class ListedSeries:
    """A series in which each layer has one value everywhere."""

    def __init__(self, value_by_day):
        self.end_ordinals = np.array(sorted(value_by_day))
        self.values = [value_by_day[day] for day in self.end_ordinals]

    def sample_layers(self, indices, lon, lat):
        return (np.full(len(lon), self.values[index]) for index in indices)


@given(
    st.dictionaries(st.integers(1, 90), st.floats(-5, 5) | st.just(np.nan), min_size=1),
    st.lists(st.integers(1, 120), min_size=1, max_size=5),
)
def test_lagged_means_equal_a_daily_loop_over_earlier_layers(value_by_day, days):
    def get_value(day):
        earlier_days = [start for start in value_by_day if day - get_max_age_days(1) < start <= day]
        return value_by_day[max(earlier_days)] if earlier_days else np.nan

    def compute_mean(day, first_lag, last_lag):
        values = [get_value(day - lag) for lag in range(first_lag, last_lag + 1)]
        return np.nan if np.isnan(values).all() else np.nanmean(values)

    zeros = np.zeros(len(days))
    actual = compute_lagged_means(ListedSeries(value_by_day), zeros, zeros, np.array(days), LAG_WINDOWS_DAYS, 1)
    expected = [[compute_mean(day, *window) for window in LAG_WINDOWS_DAYS] for day in days]
    np.testing.assert_allclose(actual, expected, atol=1e-9)
