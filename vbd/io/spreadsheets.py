"""Reading a table from delimited text, an Excel workbook or a GBIF zip archive."""

import io
import zipfile
import zlib
from collections.abc import Callable
from datetime import datetime
from itertools import islice

from upath import UPath

from vbd.errors import InvalidFileError
from vbd.io.files import decode_text, read_file_bytes
from vbd.io.limits import MAX_COLUMNS, MAX_FILE_BYTES, MAX_ROWS, MAX_TITLE_ROWS
from vbd.io.tables import Table, parse_delimited_table

_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
_ZIP_ENTRY_SIGNATURE = b"PK\x03\x04"

HeaderPredicate = Callable[[list[str]], bool]
ArchiveReader = Callable[[zipfile.ZipFile], Table | None]


def read_table(path: UPath, is_header: HeaderPredicate, read_archive: ArchiveReader | None = None) -> Table | None:
    """Read the table at `path`, or return None if none of its first `MAX_TITLE_ROWS` rows satisfies `is_header`.

    `read_archive` reads a zip whose table spans several files, and returns None for any other zip. Raises
    `InvalidFileError` if the file is damaged or exceeds a limit.
    """
    data = read_file_bytes(path)
    if data.startswith(_OLE_SIGNATURE):
        raise InvalidFileError(path, "is an old or protected Excel workbook; save it as .xlsx or CSV")
    try:
        is_zip = data.startswith(_ZIP_ENTRY_SIGNATURE)
        table = _parse_zipped_table(data, is_header, read_archive) if is_zip else _parse_text_table(data, is_header)
    except ValueError as error:
        raise InvalidFileError(path, str(error).partition("\n")[0]) from error
    except (zipfile.BadZipFile, zlib.error, KeyError, SyntaxError, EOFError, OSError) as error:
        raise InvalidFileError(path, f"is a damaged workbook or zip ({type(error).__name__})") from error
    if table and len(table.rows) > MAX_ROWS:
        raise InvalidFileError(path, f"is over the limit of {MAX_ROWS:,} rows; split it")
    return table


def _parse_text_table(data: bytes, is_header: HeaderPredicate) -> Table | None:
    text = decode_text(data)
    # Darwin Core's tab-separated files use quotation marks as ordinary characters.
    return parse_delimited_table(text, is_header, use_tab_quoting="\tdecimalLatitude\t" not in text[:20_000])


def _parse_zipped_table(data: bytes, is_header: HeaderPredicate, read_archive: ArchiveReader | None) -> Table | None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
            raise ValueError(f"unpacks to more than the limit of {MAX_FILE_BYTES >> 20} MB; split it")
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
        if "xl/workbook.xml" in names:
            return _parse_workbook(data, is_header)
        if read_archive and (table := read_archive(archive)):
            return table
        table_names = [name for name in names if name.endswith("occurrence.txt")] or names
        if len(table_names) != 1:
            raise ValueError("is a damaged workbook, or a zip without a single table; give a whole table")
        return _parse_text_table(archive.read(table_names[0]), is_header)


def _parse_workbook(data: bytes, is_header: HeaderPredicate) -> Table | None:
    from openpyxl import load_workbook

    tables = {}
    for sheet in load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets:
        sheet.reset_dimensions()  # Many programs state a wrong size.
        rows = ([_format_cell(cell) for cell in row[:MAX_COLUMNS]] for row in sheet.iter_rows(values_only=True))
        for row_number, row in enumerate(islice(rows, MAX_TITLE_ROWS), 1):
            if is_header(row):
                tables[sheet.title] = Table(row, list(islice(rows, MAX_ROWS + 1)), row_number + 1)
                break
    if len(tables) > 1:
        raise ValueError(f"has several sheets with this table's columns ({', '.join(tables)}); put all the rows on one")
    return next(iter(tables.values()), None)


def _format_cell(cell: object) -> str:
    if cell is None:
        return ""
    return str(cell.date()) if isinstance(cell, datetime) else str(cell)
