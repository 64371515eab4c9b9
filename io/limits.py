"""The most that an input may hold. docs/limits.md states these."""

from tokenmill.errors import InputError

MAX_ROW_BYTES = 8 << 20
MAX_COLUMNS = 20_000  # More than a spreadsheet has.
MAX_JSON_DEPTH = 100
# For a workbook, and for Parquet inside a compressed file, which cannot be streamed.
MAX_UNPACKED_BYTES = 1 << 30


def row_too_long(place: str, remedy: str = "Cut the text into several rows.") -> InputError:
    return InputError(
        f"{place}, starts a row of over {MAX_ROW_BYTES >> 20} MB, the most that one may hold. {remedy}"
    )


def too_large_unpacked(name: str, remedy: str) -> InputError:
    return InputError(
        f"{name} unpacks to over {MAX_UNPACKED_BYTES >> 20:,} MB, the most that such a file may. {remedy}"
    )
