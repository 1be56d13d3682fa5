"""The taxon of each row of a trap table, and whether any specimen was caught."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from vbd.errors import InputError, InvalidFileError
from vbd.io.tables import normalize_column_name
from vbd.satellite.traps.column_detection import describe_header, suggest_column
from vbd.satellite.traps.location_table import LocationTable
from vbd.satellite.traps.taxon_matching import (
    TaxonMatch,
    is_total,
    match_taxon,
    match_taxon_names,
    parse_taxon_name,
    resolve_vector,
)
from vbd.satellite.traps.value_parsing import parse_count, parse_presence

_DARWIN_CORE_COLUMNS = {"basisOfRecord", "occurrenceID", "scientificName"}
_ZERO_EFFORT_PATTERN = re.compile(r"0+([.,:]0+)*( *[^\W\d][^\d]*)?")


@dataclass(frozen=True)
class TrapRecords:
    """Parallel lists, with one entry per row of a `LocationTable`.

    `is_caught` is None where the row does not say. `is_total` marks sums over species, whose match is `unsure`.
    """

    names: list[str]
    taxon_matches: list[TaxonMatch]
    is_total: list[bool]
    count_cells: list[str]
    presence_cells: list[str]
    is_caught: list[bool | None]
    notes: list[str]


def read_records(table: LocationTable, species: str | None) -> TrapRecords:
    """Read the rows for the vector `species`, and reject those of traps that did not run.

    Raises `InvalidFileError` if `species` selects no row and no column, or is needed and not given.
    """
    if species and not (parse_taxon_name(species).genus or parse_taxon_name(species).epithets):
        raise InputError(f"--species is {species!r}; expected a scientific name, such as 'Aedes aegypti'")
    blanks = [""] * len(table.rows)
    names = table.read_column("species")
    taxon_matches: list[TaxonMatch] = _match_names(table, names, species) if names else ["same"] * len(blanks)
    notes = []
    species_column = None
    if species and not names:
        if table.table_format.column_overrides.keys() & {"count", "presence"}:
            notes.append(f"--species {species} selects no row or column; it only names what --column selects")
        else:
            species_column = _find_species_column(table, species)

    if species_column is not None:
        count_cells = table.read_column("count", species_column)
        presence_cells = count_cells
    else:
        count_cells = None if _is_count_overridden(table) else table.read_column("count")
        presence_cells = table.read_column("presence")
    if count_cells or presence_cells:
        pairs = list(zip(count_cells or blanks, presence_cells or blanks, strict=True))
        labels = {pair: _combine_cells(*pair) for pair in set(pairs)}
        is_caught = [labels[pair] for pair in pairs]
    elif names and _DARWIN_CORE_COLUMNS & set(table.header):
        is_caught = [True if name else None for name in names]  # In Darwin Core, a record is an observation.
    else:
        raise InvalidFileError(table.path, f"has no count or presence column; {suggest_column(table.header, 'count')}")

    if efforts := table.read_column("effort"):
        table.reject_rows(
            np.array([bool(_ZERO_EFFORT_PATTERN.fullmatch(cell)) for cell in efforts]),
            lambda index: f"has {efforts[index]!r} under {table.column_by_role['effort']!r}, so the trap did not run",
        )
    names = names or blanks
    total_names = set(filter(is_total, set(names)))
    return TrapRecords(
        names=names,
        taxon_matches=taxon_matches,
        is_total=[name in total_names and match != "same" for name, match in zip(names, taxon_matches, strict=True)],
        count_cells=count_cells or blanks,
        presence_cells=presence_cells or blanks,
        is_caught=is_caught,
        notes=notes,
    )


def _combine_cells(count_cell: str, presence_cell: str) -> bool | None:
    """Return None if neither cell has a value, or if they contradict each other."""
    values = {parse_count(count_cell), parse_presence(presence_cell)} - {None}
    return values.pop() if len(values) == 1 else None


def _is_count_overridden(table: LocationTable) -> bool:
    """A detected `total` column may sum all species, so a presence column that --column names overrides it."""
    if "presence" not in table.table_format.column_overrides or "count" in table.table_format.column_overrides:
        return False
    index = table.find_column("count")
    return index is not None and normalize_column_name(table.header[index]).startswith("total")


def _find_species_column(table: LocationTable, species: str) -> int:
    """Return the index of the vector's column, in a table with a column per species."""
    names = [re.sub("(?<=[a-z])(?=[A-Z])", " ", name) for name in table.header]
    indices = [index for index, name in enumerate(names) if match_taxon_names(name, species) == "same"]
    if len(indices) == 1:
        return indices[0]
    if indices:
        listing = " and ".join(repr(table.header[index]) for index in indices[:5])
        raise InvalidFileError(
            table.path, f"has several columns for {species}, {listing}; choose with --column count=NAME"
        )
    raise InvalidFileError(
        table.path,
        f"has no species column, and of its other columns none for {species}; check --species, or name the column "
        f"that counts it with --column count=NAME; {describe_header(table.header)}",
    )


def _match_names(table: LocationTable, names: list[str], species: str | None) -> list[TaxonMatch]:
    name_counts = Counter(filter(None, names))
    listing = ", ".join(name[:60] for name, _ in name_counts.most_common(5)) or "blank"
    taxa = {name: parse_taxon_name(name) for name in name_counts}
    if not species:
        if len({(taxon.genus, taxon.epithets[:1], taxon.is_broad) for taxon in taxa.values()}) > 1:
            raise InvalidFileError(
                table.path, f"lists several species, such as {listing}; choose the vector with --species"
            )
        return ["same"] * len(names)
    try:
        vector = resolve_vector(species, taxa.values())
    except ValueError as error:
        raise InvalidFileError(table.path, str(error)) from error
    matches = {name: match_taxon(taxon, vector) for name, taxon in taxa.items()}
    if "same" not in matches.values():
        unresolved = [name[:60] for name, match in matches.items() if match == "unsure" and taxa[name].epithets]
        hint = f"; these may include it, and --species can name one: {', '.join(unresolved[:5])}" if unresolved else ""
        raise InvalidFileError(table.path, f"has no record of {species}; its commonest names are {listing}{hint}")
    return [matches.get(name, "unsure") for name in names]
