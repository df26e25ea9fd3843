"""The limits on a file's size, and the refusal for a bad file."""

from risiti.errors import Code, Refusal, TooLarge

MAX_BYTES = 50 * 2**20
# A workbook of 100,000 statement rows unpacks to about 70 MB, and has 1.4 million cells.
MAX_UNPACKED_BYTES = 5 * MAX_BYTES
MAX_CELLS = 10_000_000
MAX_LINES = 2**20  # As many as a spreadsheet has rows. A full-sized statement has under half as many.
MAX_SHEETS = 100
MAX_COLUMNS = 16_384  # A spreadsheet's own limit.


class BadFile(Refusal):
    status = 422
    code: Code = "bad-file"


def check_size(size_bytes: int) -> None:
    if size_bytes > MAX_BYTES:
        raise TooLarge(f"The file is over the limit of {MAX_BYTES // 2**20} MB. Split it, and import each part.")
