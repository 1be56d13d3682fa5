from dataclasses import replace
from datetime import date

import numpy as np
import pytest

from vbd.satellite.modeling.catch_filter import CatchFilter
from vbd.satellite.modeling.model_card import TrainingDataSummary
from vbd.satellite.traps.catches import Catches

FIRST_DAY = date(2024, 6, 1).toordinal()


def build_catches(positions, visit_count=1):
    """Return weekly catches at each (longitude, latitude)."""
    site, visit = np.divmod(np.arange(len(positions) * visit_count), visit_count)
    lon, lat = np.asarray(positions)[site].T
    return Catches(site, site.astype(str), site.astype(str), lon, lat, FIRST_DAY + 7 * visit, site % 2 == 0)


@pytest.fixture
def training_catches():
    return build_catches(np.random.default_rng(0).uniform([11, 43], [12, 44], (100, 2)), visit_count=20)


def test_filter_matches_training_catches_by_date_and_position_only(training_catches):
    catch_filter = CatchFilter.model_validate_json(CatchFilter.from_catches(training_catches).model_dump_json())
    relabeled = replace(training_catches, site=np.full(2000, "renamed"), is_present=~training_catches.is_present)
    assert catch_filter.match_catches(relabeled[1:]).all()
    next_day_catches = replace(training_catches, day_ordinal=training_catches.day_ordinal + 1)
    assert not catch_filter.match_catches(next_day_catches).any()


def test_enumerating_a_square_kilometer_without_farms_matches_on_every_visit(training_catches):
    catch_filter = CatchFilter.from_catches(training_catches)
    grid = np.mgrid[:120, :90].reshape(2, -1).T / 10_000 + [13, 43]
    matches = catch_filter.match_catches(build_catches(grid, visit_count=3)).reshape(-1, 3)
    assert catch_filter.bit_count == 14
    assert matches[:, 0].mean() == pytest.approx(100 / 2**14, rel=0.3)
    assert matches.all(axis=1).sum() == matches[:, 0].sum()


def test_stored_hash_is_stable():
    catch_filter = CatchFilter.from_catches(build_catches([(12.05478, 43.04586)]))
    assert catch_filter.model_dump(mode="json") == {"bit_count": 7, "hashes_by_date": {"2024-06-01": [21]}}


def test_card_without_a_filter_matches_its_whole_training_period():
    training_data = TrainingDataSummary(
        fingerprint="", catch_count=2, positive_count=1, first_date=date(2024, 6, 8), last_date=date(2024, 6, 22)
    )
    matches = training_data.match_catches(build_catches([(0, 0)], visit_count=5))
    assert matches.tolist() == [False, True, True, True, False]
