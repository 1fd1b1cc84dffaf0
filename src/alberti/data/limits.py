"""Sizes far above real use, past which input is refused instead of filling the memory."""

from alberti.errors import DataError

MAX_TEXT = 10_000_000  # characters in one text
MAX_ROW = 3 * MAX_TEXT  # characters in one row or line, which may hold a pair and more
MAX_COLUMNS = 16_384  # as in Excel
MAX_DOCUMENT = 500_000_000  # characters in a file that has to be parsed in one piece
MAX_NESTING = 100  # levels of JSON
MAX_CELLS = 50_000_000  # in the used range of a worksheet, which is held whole
MAX_SUGGESTED = 10_000  # rows in a worksheet of `suggest`

SAMPLE = 500  # rows that guesses rest on
TOP = 20  # rows in which a header is looked for

# Real text compresses 3 to 10 times. Repetitive files may do better while they are small.
MAX_EXPANSION = 200
FREE_EXPANSION = 64 << 20  # bytes
FREE_REPETITION = 1 << 30  # bytes more for Parquet, which stores a repeated value only once


def check_expansion(name: str, packed: int, unpacked: int) -> None:
    if unpacked > MAX_EXPANSION * packed + FREE_EXPANSION:
        raise DataError(
            f"{name} unpacks to more than {MAX_EXPANSION} times its size, which is the limit for "
            "compressed data. If you trust it, give its content as an uncompressed text file."
        )
