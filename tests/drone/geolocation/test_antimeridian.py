import numpy as np
import pytest
import shapely
from pyproj import Proj

from tests.helpers import flights
from vbd.geo.geodesy import compute_hectares


def test_flight_across_the_antimeridian_matches_the_same_flight_elsewhere(monkeypatch):
    poses = flights.build_leg(-80, 80, 90)
    objects = [(-30 + 5j, 0), (0.2 - 4j, 0), (40 + 2j, 0)]
    reference = flights.simulate_survey(poses, objects)
    monkeypatch.setattr(flights, "LOCAL_PROJECTION", Proj(proj="aeqd", lon_0=180, lat_0=-16.8, ellps="WGS84"))
    survey = flights.simulate_survey(poses, objects)
    sites = flights.compute_sites(survey)
    assert len(sites) == 3
    assert flights.compute_errors_m(sites, objects).max() < 1

    coverage = survey.compute_coverage()
    assert compute_hectares(coverage) == pytest.approx(compute_hectares(reference.compute_coverage()), rel=0.01)
    assert abs(shapely.get_coordinates(coverage)[:, 0]).max() == 180
    assert all(shapely.contains_xy(coverage, site.lon, site.lat) for site in sites)
    hectares = np.array([compute_hectares(footprint) for footprint in survey.compute_reliable_footprints()])
    expected_hectares = [compute_hectares(footprint) for footprint in reference.compute_reliable_footprints()]
    assert hectares == pytest.approx(expected_hectares, rel=0.01)
