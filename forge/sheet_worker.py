"""Prints a spreadsheet's rows, as a program of its own: a line of JSON for each, with its number and its cells.

A file of a few kilobytes can make the library ask for all memory, and that ends its process with no exception
to catch. So it runs apart, under limits. Nothing of forge is imported here, which keeps the start quick.
"""

import json
import sys
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

MAX_CELLS, MAX_UNPACKED = 20_000_000, 2**30
MAX_MEMORY, MAX_SECONDS = 2**31, 120
REFUSED = 3
"""The exit code after which the last line of standard error says why."""
_TOO_WIDE = f"its data spans more than {MAX_CELLS:,} cells. Delete stray cells far from the table, or save it as CSV."


def _refuse(reason: str) -> NoReturn:
    print(" ".join(reason.split()), file=sys.stderr)
    raise SystemExit(REFUSED)


def _limit_resources() -> None:
    # Windows has no such limits, and a tighter one that is in force already stays.
    with suppress(ImportError):
        import resource

        for kind, most in (
            (resource.RLIMIT_AS, MAX_MEMORY),
            (resource.RLIMIT_CPU, MAX_SECONDS),
            (resource.RLIMIT_CORE, 0),
        ):
            with suppress(ValueError, OSError):
                resource.setrlimit(kind, (most, most))


def _text(value: Any) -> str:
    """An error such as #DIV/0! keeps its text, so that it cannot pass for a blank."""
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(getattr(value, "value", value))


def _print_rows(path: Path) -> None:
    import python_calamine

    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED:
            _refuse(f"it unpacks to more than {MAX_UNPACKED // 2**30} GB, which is the limit. Save it as CSV.")
    try:
        with path.open("rb") as file:
            book = python_calamine.CalamineWorkbook.from_filelike(file)
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names]
    except python_calamine.CalamineError as error:
        if "Cell limit" in str(error):
            _refuse(_TOO_WIDE)
        _refuse(f"it is not a spreadsheet that can be read ({str(error)[:200]}). Save it again, or as CSV.")
    sheets = [sheet for sheet in sheets if sheet.start is not None]
    if len(sheets) > 1:
        _refuse(f"it has {len(sheets)} sheets with data. Save the one to read as a file of its own.")
    for sheet in sheets:
        if sheet.height * sheet.width > MAX_CELLS:
            _refuse(_TOO_WIDE)
        rows: list[Any] = sheet.to_python(preserve_errors=True)
        for number, values in enumerate(rows, (sheet.start or (0, 0))[0] + 1):
            sys.stdout.write(json.dumps([number, [*map(_text, values)]]) + "\n")


if __name__ == "__main__":
    _limit_resources()
    _print_rows(Path(sys.argv[1]))
