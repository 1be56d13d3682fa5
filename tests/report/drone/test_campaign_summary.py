"""The summary of a campaign, its public version and a team's sheet."""

import re
from dataclasses import replace

from tests.helpers.pages import (
    at_both_widths,
    make_report_data,
    open_page,
    print_pages,
    read_table,
    write_report,
)
from tests.helpers.sites import make_site
from vbd.drone.fieldwork.campaign.totals import TeamTotals, compute_totals, summarize_round
from vbd.drone.fieldwork.site_record import Visit

SITES = [
    make_site(11, 0, 0, zone="A", team=1, stop=1, priority=1, address="Rua Aurora 7", visit=Visit("larvae")),
    make_site(12, 3, 0, "watertank", zone="A", team=1, stop=1, priority=3, address="Rua Aurora 7"),
    make_site(13, 80, 40, zone="A", team=1, stop=2, priority=2, address="Rua Aurora 9", visit=Visit("closed")),
    make_site(14, 90, 150, zone="B", team=2, priority=1, visit=Visit("treated", "2024-03-09", "Dona Lia")),
]
TEAMS = [
    TeamTotals(1, ("A",), 2, 0.1, compute_totals(SITES[:3])),
    TeamTotals(2, ("B",), 0, 0.0, compute_totals(SITES[3:])),
]
DATA = make_report_data(
    SITES,
    title="Dengue 2024",
    place="Campinas",
    teams=TEAMS,
    notes=["rua-aurora.mp4 has no flight log, so its sites have no position and a return pass repeats them"],
    rounds=[summarize_round(SITES * 2, ["2024-01-08"], 5.0), summarize_round(SITES, ["2024-03-05", "2024-03-07"], 4.8)],
)


def read_figures(page):
    return dict(zip(*(page.locator(f".figures {tag}").all_inner_texts() for tag in ("dt", "dd")), strict=True))


@at_both_widths
def test_summary_has_dates_totals_before_and_after_and_rounds(browser, tmp_directory, viewport):
    with open_page(browser, write_report(tmp_directory, DATA, "fr"), viewport) as page:
        assert page.inner_text("h1") == "Dengue 2024"
        assert re.fullmatch(r"Campinas · Relevé : 5\D+7 mars 2024", page.inner_text(".subtitle"))
        assert "rua-aurora.mp4 n'a pas de journal de vol" in page.inner_text(".notes")
        expected_figures = {
            "Sites": "4",
            "Visités": "2",
            "En attente": "3",
            "Avec larves": "1",
            "Traités ou retirés": "1",
        }
        assert read_figures(page).items() >= expected_figures.items()
        page.get_by_role("tab", name="Synthèse").click()
        assert [tuple(row.values()) for row in read_table(page, "Avant et après, par zone")] == [
            ("A", "pneu", "2", "2"),
            ("A", "réservoir d'eau", "1", "1"),
            ("B", "pneu", "1", "0"),
        ]
        assert read_table(page, "Avant et après, par objet")[0] == {"Objet": "pneu", "Avant": "3", "Après": "2"}
        assert [(row["Sites"], row["Avec larves"]) for row in read_table(page, "Cycles")] == [("8", "2"), ("4", "1")]
        page.get_by_role("tab", name="Équipes").click()
        assert page.get_by_role("link", name="Équipe 2").get_attribute("href") == "teams/02/report.html"


def test_public_version_has_the_totals_and_no_picture_position_or_address(browser, tmp_directory):
    path = write_report(tmp_directory, DATA).with_name("public_report.html")
    html = path.read_text("utf-8")
    assert not re.search(r"data:image|\.jpg|22\.[89]\d\d|47\.0\d\d|(?i:aurora)|Dona Lia|models:/", html)
    with open_page(browser, path) as page:
        assert read_figures(page)["With larvae"] == "1"
        assert len(read_table(page, "Before and after, by zone")) == 3


def test_team_sheet_numbers_its_map_by_stop_and_has_room_for_entries(browser, tmp_directory):
    data = replace(DATA, team=1, teams=TEAMS[:1], sites=SITES[:3], review_rows=())
    with open_page(browser, write_report(tmp_directory, data)) as page:
        assert sorted(page.locator(".marker-label").all_inner_texts()) == ["1", "2"]
        assert read_figures(page)["Sites"] == "3"
        [sheet] = print_pages(page)
    assert [path.name for path in tmp_directory.iterdir()] == ["report.html"]
    assert "Team 1" in sheet
    assert "Date and note" in sheet
    assert re.findall(r"(\d) +(1\d) +(?:tire|watertank)", sheet) == [("1", "11"), ("1", "12"), ("2", "13")]
