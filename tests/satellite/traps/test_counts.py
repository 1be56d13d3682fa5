from datetime import date

import numpy as np
import pytest

from tests.helpers.trap_tables import get_skipped_rows, read_table, write_table
from vbd.errors import InputError
from vbd.satellite.covariates.inputs import CovariateSources, read_training_inputs
from vbd.satellite.traps.catches import read_traps
from vbd.satellite.traps.location_table import TableFormat


def build_table(header, *rows):
    """Return a table whose rows are `DAY;CELLS` at one position."""
    return "\n".join([f"lat;lon;date;{header}", *(f"43;11;2024-06-0{row}" for row in rows)])


def read_covariates(directory, names, header, *rows):
    return read_training_inputs(CovariateSources(names), 640, read_table(directory, build_table(header, *rows)).catches)


def test_visit_sums_its_rows_and_counts_an_exact_repeat_once(tmp_directory):
    traps = read_table(
        tmp_directory, build_table("sex;count", "1;F;4", "1;M;4", "1;F;4", "2;F;1.200", "3;F;>50", "4;;0")
    )
    assert traps.catches.count.tolist() == pytest.approx([8, 1200, np.nan, 0], nan_ok=True)
    assert traps.notes == ["1 rows repeat another in every column, and are counted once"]
    assert read_table(tmp_directory, build_table("count", "1;1,333", "2;0,5")).catches.count.tolist() == [1.333, 0.5]
    assert read_table(tmp_directory, build_table("present", "1;yes")).catches.count is None


def test_min_count_sets_presence_and_skips_an_inexact_count(tmp_directory):
    path = write_table(tmp_directory, build_table("count", "1;4", "2;5", "3;>2", "4;0"))
    traps = read_traps(path, TableFormat(), None, min_count=5)
    assert (traps.catches.is_present.tolist(), traps.catches.count.tolist()) == ([False, True, False], [4, 5, 0])
    assert get_skipped_rows(traps) == [4]
    with pytest.raises(InputError, match="--min-count 5 needs"):
        read_traps(write_table(tmp_directory, build_table("present", "1;yes")), TableFormat(), None, min_count=5)


def test_each_trap_type_is_a_catch_unless_a_row_has_none(tmp_directory):
    table = build_table("trap type;count", "1;CO2;3", "1;gravid;0", "2;;0", "2;co2;5")
    catches = read_table(tmp_directory, table).catches
    assert catches.count.tolist() == [3, 0, 5]
    assert catches.attributes.by_role["trap_type"].tolist() == ["CO2", "gravid", "co2"]


def test_year_and_month_give_the_15th_unless_a_column_has_full_dates(tmp_directory):
    traps = read_table(tmp_directory, "lat,lon,year,month,count\n43,11,2002,3,1")
    assert traps.catches.day_ordinal.tolist() == [date(2002, 3, 15).toordinal()]
    assert "no day of the month" in traps.notes[0]
    with pytest.raises(InputError, match="--column date=NAME"):
        read_table(tmp_directory, "lat,lon,year,month,placed,count\n43,11,2002,3,2002-03-02,1")


def test_columns_are_numbers_or_categories_with_missing_values(tmp_directory):
    header = "count;Altitude (m);land;nights;trap_type"
    rows = "1;0;1,5;farm;2 nights;a", "2;3;NA;Town;;b", "3;3;-9999;town;4;b"
    schema, inputs = read_covariates(tmp_directory, ["altitude m", "land", "trap_type"], header, *rows)
    np.testing.assert_array_equal(inputs.covariates, [[1.5, 0, 1], [np.nan, 1, 0], [np.nan, 1, 0]])
    assert inputs.effort.tolist() == [2, 3, 4]
    assert (schema.trap_types, inputs.trap_type[0].tolist()) == (("b", "a"), [0, 1])


@pytest.mark.parametrize("cells", [("1,250", "310"), ("1.250,5", "2.310,5"), ("1 250 m", "310 m")])
def test_thousands_separators_and_units_are_rejected(tmp_directory, cells):
    with pytest.raises(InputError, match=f"has '{cells[0]}'"):
        read_covariates(tmp_directory, ["elevation"], "count;elevation", f"1;0;{cells[0]}", f"2;3;{cells[1]}")


@pytest.mark.parametrize(
    ("name", "cell", "expected_message"),
    [("rain", "12 mm", "has '12 mm'"), ("rain", "1,200", "one decimal mark"), ("count", "1", "not a column")],
)
def test_ambiguous_column_or_the_label_is_rejected(tmp_directory, name, cell, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_covariates(tmp_directory, [name], "count;rain", "1;0;1.5", "2;3;2", f"3;3;{cell}")
