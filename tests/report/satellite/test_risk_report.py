"""The page of a risk map, in a browser."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest
import shapely

from tests.helpers.pages import at_both_widths, click_marker, get_screen_position, open_page, press, read_site_card
from vbd.geo.crs import LONLAT_CRS, get_transformer
from vbd.geo.map_layers import LocalMercator
from vbd.geo.zones import Zone
from vbd.report.satellite.risk_report import RiskContext, build_risk_report
from vbd.report.translations import Translator
from vbd.satellite.mapping.features import LAYER_NAMES
from vbd.satellite.mapping.risk_map import RiskMap
from vbd.satellite.mapping.zonal_statistics import ZonalStatistics
from vbd.satellite.modeling.skill import Skill
from vbd.satellite.utm_grid import UtmGrid

GRID = UtmGrid(zone=32, pixel_m=160, column=4400, row=-29900, width=16, height=12)
"""Far from its zone's central meridian, so that the cells are rotated on the page."""


def get_lon_lat(row, column):
    return get_transformer(GRID.crs, LONLAT_CRS).transform(*GRID.transform @ (column + 0.5, row + 0.5))


CONTEXT = RiskContext(0.42, Skill(0.83, (0.78, 0.88)), get_lon_lat(np.array([2, 2, 9, 500]), np.array([2, 2, 3, 0])))


def make_risk_map():
    layers = np.zeros((len(LAYER_NAMES), *GRID.shape), np.float32)
    probability, _, age_days, is_unlike_training = layers
    probability[:] = 0.3
    age_days[:] = 6
    probability[5, 4:7] = 0.87, 0.008, np.nan
    age_days[5, 4:7] = 4, 19, np.nan
    is_unlike_training[10, 8] = 1
    return RiskMap(GRID, layers, date(2024, 7, 1), "key")


def write_report(directory, risk_map, context=CONTEXT, language="en"):
    zone = Zone("Val di Cecina", shapely.box(*get_lon_lat(11, 0), *get_lon_lat(1, 12)))
    [zone_row] = ZonalStatistics([zone], zone.shape, GRID).compute_rows(risk_map, None, context.threshold)
    lon, lat = get_lon_lat(11, 15)
    trap = {"rank": 1, "latitude": lat, "longitude": lon, "probability": 0.3, "km_to_nearest_trap": 1.9}
    area_mask = np.ones(GRID.shape, bool)
    statistics = risk_map.compute_statistics(area_mask.size, context.threshold)
    translator = Translator(language)
    page = build_risk_report(
        risk_map, area_mask, statistics, [(zone, zone_row)], [trap], "Culex", "models:/m/1", [], translator, context
    )
    (directory / "report.html").write_bytes(page.render_html(translator))
    return directory / "report.html"


def click_cell(page, row, column):
    page.keyboard.press("Escape")
    projection = LocalMercator.from_center(*GRID.get_center().coords[0])
    press(page, get_screen_position(page, *projection(np.array(get_lon_lat(row, column)))))
    return read_site_card(page)


@at_both_widths
def test_click_shows_the_probability_age_and_position_of_the_cell(browser, tmp_directory, viewport):
    with open_page(browser, write_report(tmp_directory, make_risk_map()), viewport) as page:
        for column, probability, status, age in ((4, "0.87", "Above", "4"), (5, "0.008", "Below", "19")):
            card = click_cell(page, 5, column)
            lat, lon = map(float, card.pop("Position").split(", "))
            assert (lon, lat) == pytest.approx(get_lon_lat(5, column), abs=2e-4)
            assert card == {
                "Probability": probability,
                "Status": f"{status} the threshold",
                "Age of the imagery (days)": age,
                "Zone": "Val di Cecina",
            }
        assert click_cell(page, 5, 6).keys() == {"Status", "Position", "Zone"}
        assert click_cell(page, 10, 8)["Status"] == "Unlike the training data"
        page.keyboard.press("Escape")
        click_marker(page, "trap1")
        assert read_site_card(page)["Nearest trap (km)"] == "1.9"


@at_both_widths
def test_report_gives_threshold_skill_age_zone_names_and_existing_traps(browser, tmp_directory, viewport):
    with open_page(browser, write_report(tmp_directory, make_risk_map()), viewport) as page:
        text = page.inner_text("body")
        assert "From a probability of 0.42 up" in text
        assert "did better than chance. Its ROC AUC is 0.83" in text
        assert "0.78 to 0.88" in text
        assert "is of Jun 27, 2024. A cell's newest image is 6 days old at the median, and 19 at most" in text
        assert page.locator("#map .area-label").all_inner_texts() == ["Val di Cecina"]
        assert "Existing traps" in page.inner_text(".legend")
        assert page.evaluate("reportMap.markers.map(marker => marker.key)") == ["", "", "trap1"]
        assert page.get_by_role("alert").count() == 0


def test_map_without_imagery_shows_counts_and_no_age(browser, tmp_directory):
    risk_map = make_risk_map()
    risk_map.age_days[:] = np.nan
    layers = np.concatenate([risk_map.layers, np.full((1, *GRID.shape), 12.3, np.float32)])
    risk_map = replace(risk_map, layers=layers, layer_names=(*LAYER_NAMES, "expected_count"))
    with open_page(browser, write_report(tmp_directory, risk_map)) as page:
        card = click_cell(page, 5, 4)
        assert (card["Expected count per catch"], card["Estimated without imagery"]) == ("12", "Yes")
        assert "Age of the imagery" not in page.inner_text("body")


def test_withheld_map_has_a_banner_in_its_language(browser, tmp_directory):
    context = replace(CONTEXT, skill=Skill(None, None), withheld_reason="no scene shows any of the area")
    risk_map = make_risk_map()
    risk_map.layers[:] = np.nan
    with open_page(browser, write_report(tmp_directory, risk_map, context, "fr")) as page:
        banner_text = page.get_by_role("alert").inner_text()
        assert "Cette carte n'est pas publiée" in banner_text
        assert "aucune scène ne montre la zone" in banner_text
