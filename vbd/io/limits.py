"""Size limits for input files that are parsed in memory."""

MAX_FILE_BYTES = 512 << 20
MAX_ROWS = 1_000_000
MAX_COLUMNS = 2_000
MAX_TITLE_ROWS = 50
"""The number of leading rows that are searched for a table's header."""
