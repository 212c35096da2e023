"""Opening someone else's NPZ file, with no pickle and no surprise in its size."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from forge.errors import InputError

MAX_BYTES = 2**32
_DAMAGE = (BadZipFile, EOFError, ValueError, zlib.error, RuntimeError, MemoryError, TokenError, SyntaxError, OSError)


@dataclass(frozen=True)
class ArrayFile:
    """Arrays are read when they are asked for."""

    path: Path
    archive: ZipFile

    @property
    def names(self) -> list[str]:
        return [name.removesuffix(".npy") for name in self.archive.namelist() if name.endswith(".npy")]

    def array(self, name: str) -> np.ndarray:
        try:
            with self.archive.open(f"{name}.npy") as entry:
                return np.lib.format.read_array(entry, allow_pickle=False)
        except _DAMAGE as error:
            if "allow_pickle" in str(error):
                raise InputError(
                    f"{self.path}, array {name}: it holds Python objects, which are never unpickled. "
                    "Save numbers or text, and leave out what is None."
                ) from None
            raise InputError(f"{self.path}, array {name}: it is damaged ({error}). Save the file again.") from None

    def scalar(self, name: str, default: Any = None) -> Any:
        """One number or piece of text, as Python's own."""
        if name not in self.names:
            return default
        if (array := self.array(name)).size != 1 or array.dtype.kind not in "biufUS":
            raise InputError(f"{self.path}, array {name}: it must be one number or word, and has shape {array.shape}.")
        return array.item().decode(errors="replace") if array.dtype.kind == "S" else array.item()


@contextmanager
def open_npz(path: Path) -> Iterator[ArrayFile]:
    try:
        archive = ZipFile(path)
    except _DAMAGE as error:
        raise InputError(f"{path} cannot be read as an NPZ file ({error}). Save it with numpy.savez.") from None
    with archive:
        if (size := sum(entry.file_size for entry in archive.infolist())) > MAX_BYTES:
            raise InputError(
                f"{path} unpacks to {size / 2**30:.1f} GiB, and the limit is {MAX_BYTES // 2**30}. "
                "Leave out its largest arrays."
            )
        yield ArrayFile(path, archive)
