"""Parcel and risk layers."""

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from affine import Affine
from shapely.geometry import mapping

from tests.helpers.sites import make_site, offset_to_lon_lat
from vbd.drone.fieldwork.campaign.parcels import ParcelLayer
from vbd.drone.fieldwork.campaign.risk import read_risk
from vbd.drone.fieldwork.campaign.visit_planning import PlanningConfig, plan_visits
from vbd.drone.fieldwork.campaign.zone_statistics import rank_unflown_zones
from vbd.errors import InvalidFileError
from vbd.geo.crs import LONLAT_CRS, get_transformer
from vbd.geo.zones import Zone, reproject_geometry
from vbd.io.tables import to_geojson

UTM_CRS = "EPSG:31983"


def make_box(west_m, east_m, height_m=30):
    return shapely.box(*offset_to_lon_lat(west_m, 0), *offset_to_lon_lat(east_m, height_m))


def write_geojson(path, features):
    path.write_bytes(to_geojson([(mapping(shape), properties) for shape, properties in features]))
    return path


def sample_offsets(sample_risk, *offsets_m):
    return sample_risk(np.array([offset_to_lon_lat(*offset_m) for offset_m in offsets_m])).tolist()


@pytest.fixture
def parcel_path(tmp_directory):
    """Three lots of 10 m in UTM. `LOTE` restarts in each block, so it is not their id."""
    shapes = [reproject_geometry(make_box(west, west + 10), LONLAT_CRS, UTM_CRS) for west in (0, 10, 20)]
    columns = {
        "LOTE": np.array([1, 1, 2]),
        "PROPRIETARIO": np.array(["an owner"] * 3, object),
        "NUMERO": np.array([12, np.nan, 16]),
        "LOGRADOURO": np.array(["Rua São João"] * 3, object),
        "INSCRICAO": np.array(["007", "008", "009"], object),
    }
    path = tmp_directory / "lots.gpkg"
    pyogrio.raw.write(
        str(path), shapely.to_wkb(shapes), list(columns.values()), list(columns), geometry_type="Polygon", crs=UTM_CRS
    )
    return path


def test_sites_of_one_parcel_share_a_stop_and_list_their_neighbors(parcel_path):
    positions_m = {1: (5, 5), 2: (15, 15), 3: (9, 25), 4: (31, 15), 5: (60, 15)}
    sites = [make_site(site_id, *position_m) for site_id, position_m in positions_m.items()]
    visits = {site.id: site for site in plan_visits(sites, PlanningConfig(parcels=ParcelLayer.read(parcel_path)))}
    assert {site.id: (site.parcel, site.address, site.nearby_parcels) for site in visits.values()} == {
        1: ("007", "Rua São João, 12", ()),
        2: ("008", "Rua São João", ()),
        3: ("007", "Rua São João, 12", ("008",)),
        4: ("009", "Rua São João, 16", ()),
        5: ("", "", ()),
    }
    assert visits[1].stop == visits[3].stop
    assert {site.stop for site in visits.values()} == {1, 2, 3, 4}


def test_unknown_parcel_field_is_rejected(parcel_path):
    with pytest.raises(InvalidFileError, match=r"no field 'RUA', which --address names; it has LOTE"):
        ParcelLayer.read(parcel_path, address_fields=["RUA"])


def test_raster_risk_is_unknown_at_nodata_and_outside(tmp_directory):
    x, y = get_transformer(LONLAT_CRS, UTM_CRS).transform(*offset_to_lon_lat(0, 0))
    transform = Affine(100, 0, x - 50, 0, -100, y + 50)
    with rasterio.open(
        str(tmp_directory / "risk.tif"), "w", "GTiff", 3, 1, 1, UTM_CRS, transform, "float32", -1
    ) as file:
        file.write(np.array([[[0.25, -1, 0.75]]], np.float32))
    risks = sample_offsets(read_risk(tmp_directory / "risk.tif"), (0, 0), (100, 0), (200, 0), (300, 0), (0, 100))
    assert risks == pytest.approx([0.25, np.nan, 0.75, np.nan, np.nan], nan_ok=True)


def test_case_points_give_a_weighted_kernel_density(tmp_directory):
    cases = [(shapely.Point(offset_to_lon_lat(0, 0)), {"casos": 4, "age": 30})]
    sample_risk = read_risk(write_geojson(tmp_directory / "cases.geojson", cases))
    assert sample_offsets(sample_risk, (0, 0), (150, 0), (400, 0)) == pytest.approx([4, 4 * 0.75**2, 0], abs=0.01)


def test_polygon_risk_ranks_the_zones_that_were_not_flown(tmp_directory):
    features = [(make_box(100 * index, 100 * index + 100), {"n": count}) for index, count in enumerate([9, 2, 5, 0])]
    path = write_geojson(tmp_directory / "districts.geojson", features)
    with pytest.raises(InvalidFileError, match=r"--risk-field .* it has n"):
        read_risk(path)
    zones = [Zone(name, shape) for name, (shape, _) in zip("ABCD", features, strict=True)]
    ranked_zones = rank_unflown_zones(zones, make_box(0, 120), read_risk(path, "n"))
    assert [(zone.name, zone.risk, zone.hectares) for zone in ranked_zones] == [("C", 5, 0.3), ("B", 2, 0.24)]
