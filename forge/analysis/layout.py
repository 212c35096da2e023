"""The layout of a table model's arrays, in an NPZ file or from a head's `arrays`, and its checks."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from forge.algebra.settings import AXIOMS
from forge.analysis.arrays import ACTIVATIONS, PairFunction, TableArrays
from forge.errors import InputError, suggest
from forge.groups.families import named_group
from forge.groups.table import UNKNOWN, check_order
from forge.npz import ArrayFile
from forge.runs.folder import FORMAT_VERSION, check_version

# Some minutes of work: A7 with 512 hidden units is just within it.
MAX_MULTIPLICATIONS = 10**13
CURVES = ("train_accuracy", "held_out_accuracy", "train_loss", "held_out_loss", *(f"{name}_loss" for name in AXIOMS))
# n elements, d coordinates of the embedding, h hidden units and t evaluations.
SHAPES = {
    **dict.fromkeys(("table", "train", "predicted"), "nn"),
    **{"logits": "nnn", "hidden": "nnh", "embedding": "nd", "readout": "nh", "readout_bias": "n"},
    **{"left_weight": "hd", "right_weight": "hd", "hidden_bias": "h"},
    **dict.fromkeys(("step", *CURVES), "t"),
}
_WEIGHTS = ("embedding", "left_weight", "right_weight", "hidden_bias", "readout", "readout_bias")
_OTHERS = ("format_version", "app", "group", "labels", "activation", "seed", "condition")
_SETTING = "setting_"
_AXES = {"n": "elements", "d": "embedding coordinates", "h": "hidden units", "t": "evaluations"}


class _Checker:
    """Checks arrays one by one, and remembers which of them fixed each size."""

    def __init__(self, place: object) -> None:
        self.place = place
        self.sizes: dict[str, tuple[int, str]] = {}

    def refusal(self, name: str, cause: str) -> InputError:
        return InputError(f"{self.place}, array {name}: {cause}")

    def checked(self, name: str, array: np.ndarray) -> np.ndarray:
        axes = SHAPES[name]
        if array.dtype.kind not in "biuf":
            raise self.refusal(name, f"it must hold real numbers, not {array.dtype}. Convert it.")
        # One row for each pair, with the left operand changing slowest, is how most code has them.
        if axes.startswith("nn") and array.ndim == len(axes) - 1 and (side := len(array) ** 0.5).is_integer():
            array = array.reshape(int(side), int(side), *array.shape[1:])
        wanted = f"[{', '.join(_AXES[axis] for axis in axes)}]"
        if array.ndim != len(axes) or not array.size:
            raise self.refusal(name, f"its shape is {array.shape}, and must be {wanted}.")
        for axis, size in zip(axes, array.shape, strict=True):
            known, origin = self.sizes.setdefault(axis, (size, name))
            if size != known:
                raise self.refusal(
                    name,
                    f"its shape is {array.shape}, and must be {wanted}, where {origin} has {known} {_AXES[axis]}. "
                    "Transpose it, or leave out any other tokens.",
                )
        if name not in CURVES and not np.isfinite(array).all():
            raise self.refusal(name, "it holds NaN or infinity. Save a model that has not diverged.")
        return array

    def elements(self, name: str, array: np.ndarray, lowest: int) -> np.ndarray:
        check_order(len(array := self.checked(name, array)), f"the array {name}")
        if ((array < lowest) | (array >= len(array)) | (array != array.round())).any():
            unknown = ", or -1 where it is unknown" if lowest == UNKNOWN else ""
            raise self.refusal(name, f"each cell must be an element's number, from 0 to {len(array) - 1}{unknown}.")
        return array.astype(np.int16)

    def weights(self, arrays: Mapping[str, Any], activation: Any) -> dict[str, Any]:
        """The fields of `TableArrays` that hold the weights among `arrays`."""
        if "embedding" not in arrays and "n" in self.sizes:
            self.sizes["d"] = self.sizes["n"][0], "the one-hot input, which stands in for an embedding,"
        found = {name: self.checked(name, np.asarray(arrays[name])) for name in _WEIGHTS if name in arrays}
        if len(sides := found.keys() & {"left_weight", "right_weight"}) == 1:
            raise self.refusal(min(sides), "left_weight and right_weight are needed together. Add the other.")
        if sides and activation not in ACTIVATIONS:
            raise self.refusal("activation", f"left_weight needs it, as one of {', '.join(ACTIVATIONS)}.")
        if activation == "product" and "hidden_bias" in found:
            raise self.refusal("hidden_bias", "a product has none. Fold it into the embedding, or give logits.")
        floats = {name: array.astype(np.result_type(array, np.float32)) for name, array in found.items()}
        return floats | {"activation": activation if sides else None}


def head_weights(arrays: Mapping[str, Any], order: int, place: str) -> dict[str, Any]:
    """What a head's `arrays` gave, checked, as fields of `TableArrays`."""
    checker = _Checker(place)
    checker.sizes["n"] = order, "the table"
    for name in (name for name in arrays if name not in (*_WEIGHTS, "activation")):
        raise checker.refusal(name, f"the layout has no such weights. {suggest(name, _WEIGHTS)}")
    return checker.weights(arrays, arrays.get("activation"))


@lru_cache(maxsize=2)
def _kept(path: Path, name: str, stamp: tuple[int, int]) -> np.ndarray:
    """The largest arrays are read again when needed, so that a population of files fits in memory."""
    array = _Checker(path).checked(name, ArrayFile(path).array(name))
    return array.astype(np.result_type(array, np.float32), copy=False)


def _by_pair(path: Path, name: str) -> PairFunction:
    stamp = path.stat().st_mtime_ns, path.stat().st_size
    return lambda left, right: _kept(path.absolute(), name, stamp)[left, right]


def _curves(file: ArrayFile, checker: _Checker) -> dict[str, np.ndarray]:
    if not (names := [name for name in CURVES if name in file.names]):
        return {}
    if "step" not in file.names:
        raise checker.refusal(names[0], "a curve needs the array step, with the step of each of its values.")
    curves = {name: checker.checked(name, file.array(name)).astype(float) for name in ("step", *names)}
    if curves["step"][0] < 0 or (np.diff(curves["step"]) < 0).any():
        raise checker.refusal("step", "it must rise, from 0 or more. Sort the curves by it.")
    for name in (name for name in names if name.endswith("accuracy") and (curves[name] > 1).any()):
        raise checker.refusal(name, "an accuracy is a share, from 0 to 1. Divide percentages by 100.")
    return curves


def _labels(file: ArrayFile, checker: _Checker, named: list[str] | None) -> list[str]:
    if "n" not in checker.sizes:
        raise InputError(
            f"{file.path} does not show what the elements are: it holds {', '.join(file.names[:8]) or 'no arrays'}. "
            "Name each array, as in numpy.savez(path, group='Z97', embedding=..., logits=...)."
        )
    check_order(order := checker.sizes["n"][0], f"the table of {file.path.name}")
    if "labels" not in file.names:
        return named or [str(element) for element in range(order)]
    given = file.array("labels")
    labels = [one.decode(errors="replace") if isinstance(one, bytes) else str(one) for one in given.ravel().tolist()]
    if given.shape != (order,) or len(set(labels)) != order:
        raise checker.refusal("labels", f"it must hold {order} different names, one for each element.")
    return labels


def _truth(file: ArrayFile, checker: _Checker) -> tuple[np.ndarray | None, list[str] | None]:
    """The true table, and the labels that its group's name gives."""
    if "group" not in file.names:
        return checker.elements("table", file.array("table"), UNKNOWN) if "table" in file.names else None, None
    if "table" in file.names:
        raise checker.refusal("group", "it and table both give the true results. Keep one.")
    name = str(file.scalar("group"))
    try:
        group = named_group(name)
    except InputError as error:
        raise checker.refusal("group", str(error)) from None
    checker.sizes["n"] = len(group.labels), "the group"
    return group.cells, group.labels


def _answers(file: ArrayFile, checker: _Checker) -> dict[str, Any]:
    """The fields of `TableArrays` that hold something for every cell."""
    fields: dict[str, Any] = {}
    if "predicted" in file.names:
        predicted = checker.elements("predicted", file.array("predicted"), 0)
        fields["given_table"] = lambda: predicted
    for name in (name for name in ("logits", "hidden") if name in file.names):
        checker.checked(name, file.array(name))
        fields[f"given_{name}"] = _by_pair(file.path, name)
    if "train" in file.names:
        if not np.isin(train := file.array("train"), (0, 1)).all():
            raise checker.refusal("train", "it must be a mask of the table: true for each cell trained on.")
        fields["train"] = checker.checked("train", train).astype(bool)
    return fields


def read_arrays(path: str | PathLike[str], name: str | None = None) -> TableArrays:
    """The model in an NPZ file. docs/analysis.md gives the layout."""
    file, checker = ArrayFile(path := Path(path)), _Checker(path)
    check_version(path, file.scalar("format_version", FORMAT_VERSION))
    table, named = _truth(file, checker)
    fields = _answers(file, checker)
    fields |= checker.weights(
        {key: file.array(key) for key in _WEIGHTS if key in file.names}, file.scalar("activation")
    )
    labels = _labels(file, checker, named)
    computed = "readout" in fields and "given_table" not in fields and "given_logits" not in fields
    if computed and len(labels) ** 2 * fields["readout"].size > MAX_MULTIPLICATIONS:
        raise checker.refusal("readout", "predicting so large a table from it would take too long. Add predicted.")
    if not isinstance(seed := file.scalar("seed"), int | None):
        raise checker.refusal("seed", f"it must be a whole number, not {seed!r}.")
    settings = {key.removeprefix(_SETTING): file.scalar(key) for key in file.names if key.startswith(_SETTING)}
    settings |= {key: str(file.scalar(key)) for key in ("group", "condition") if key in file.names}
    known = (*SHAPES, *_OTHERS)
    unknown = [key for key in file.names if key not in known and not key.startswith(_SETTING)]
    return TableArrays(
        name=name or path.name,
        labels=labels,
        table=table,
        curves=_curves(file, checker),
        seed=seed,
        settings=settings,
        remarks=tuple(_unused(key, known) for key in unknown[:10]),
        **fields,
    )


def _unused(name: str, known: Sequence[str]) -> str:
    guess = suggest(name, known)
    return f"The array {name!r} is not in the layout, and was not used." + f" {guess}" * guess.endswith("?")
