"""A model's NPZ file, whose arrays are read one by one."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from forge.errors import InputError
from forge.npz import array_names, read_arrays


@dataclass(frozen=True)
class ArrayFile:
    path: Path

    @cached_property
    def names(self) -> list[str]:
        return array_names(self.path)

    def array(self, name: str) -> np.ndarray:
        try:
            return read_arrays(self.path, [name])[name]
        except InputError as error:
            raise InputError(f"{error} The array is {name}.") from None

    def scalar(self, name: str, default: Any = None) -> Any:
        """One number or piece of text, as Python's own."""
        if name not in self.names:
            return default
        if (array := self.array(name)).size != 1 or array.dtype.kind not in "biufUS":
            raise InputError(f"{self.path}, array {name}: it must be one number or word, and has shape {array.shape}.")
        return array.item().decode(errors="replace") if array.dtype.kind == "S" else array.item()
