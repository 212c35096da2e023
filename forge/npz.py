"""The one reader of NumPy's NPZ files. Sizes are checked before anything is unpacked, and nothing is unpickled."""

import math
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib import format as npy

from forge.errors import InputError, suggest

MAX_NUMBERS = 2**28
# zipfile raises RuntimeError for a password, and its subclass NotImplementedError for an unknown compression.
_DAMAGE = (ValueError, TypeError, OverflowError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)
_BAD_HEADER = (SyntaxError, TokenError)


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}. Check that it is the right file.") from None
    except (*_DAMAGE, *_BAD_HEADER) as error:
        raise InputError(
            f"{path} cannot be read as arrays of real numbers: {str(error)[:200]}. Save it with numpy.savez."
        ) from None


def _names(path: Path) -> list[str]:
    with _opened(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]


def _numbers_in(path: Path, archive: zipfile.ZipFile, name: str) -> int:
    """By the array's header, which is what NumPy allocates for. Long text counts as several numbers."""
    with archive.open(f"{name}.npy") as file:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise InputError(
            f"{path}, array {name}: it holds Python objects, which are never unpickled. "
            "Save numbers or text, and leave out what is None."
        )
    return abs(math.prod(shape)) * (1 if dtype.kind in "biuf" else 1 + dtype.itemsize // 8)


def load_arrays(path: Path, names: Iterable[str], dtype: type | None = None) -> dict[str, np.ndarray]:
    """These arrays as they were saved, or as `dtype`, in which case text and complex numbers are refused."""
    known, arrays = _names(path), {}
    for name in (names := list(dict.fromkeys(names))):
        if name not in known:
            raise InputError(f"{path} has no array {name!r}. {suggest(name, known)}")
    with _opened(path) as archive:
        if (total := sum(_numbers_in(path, archive, name) for name in names)) > MAX_NUMBERS:
            raise InputError(f"{path} unpacks to {total:,} numbers, and the limit is {MAX_NUMBERS:,}. Save fewer.")
        for name in names:
            with archive.open(f"{name}.npy") as file:
                array = npy.read_array(file, allow_pickle=False)
            arrays[name] = array.astype(dtype or array.dtype, casting="same_kind", copy=False)
    return arrays


@dataclass(frozen=True)
class ArrayFile:
    """A file whose arrays are read one by one."""

    path: Path

    @cached_property
    def names(self) -> list[str]:
        return _names(self.path)

    def array(self, name: str) -> np.ndarray:
        try:
            return load_arrays(self.path, [name])[name]
        except InputError as error:
            raise InputError(f"{error} The array is {name}.") from None

    def scalar(self, name: str, default: Any = None) -> Any:
        """One number or piece of text, as Python's own."""
        if name not in self.names:
            return default
        if (array := self.array(name)).size != 1 or array.dtype.kind not in "biufUS":
            raise InputError(f"{self.path}, array {name}: it must be one number or word, and has shape {array.shape}.")
        return array.item().decode(errors="replace") if array.dtype.kind == "S" else array.item()
