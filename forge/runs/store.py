"""Nested tensors and plain values in one checksummed safetensors file, with no pickle."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from forge.errors import DamagedFileError
from forge.files import write_file


def digest(arrays: Mapping[str, Any], text: str = "") -> str:
    """SHA-256 of `text` and of each array's name, type, shape and bytes."""
    hashed = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        hashed.update(f"{name} {array.dtype} {tuple(array.shape)}".encode())
        if isinstance(array, Tensor):
            array = array.detach().cpu().flatten().contiguous()
            array = array.view(torch.uint8).numpy() if len(array) else np.empty(0)
        hashed.update(np.ascontiguousarray(array).data)
    return hashed.hexdigest()


def _pack(value: Any, name: str, tensors: dict[str, Tensor]) -> Any:
    """`value` as JSON, with its tensors moved into `tensors`."""
    if isinstance(value, bytes):
        tensors[name] = torch.frombuffer(bytearray(value), dtype=torch.uint8)
        return {"bytes": name}
    if isinstance(value, Tensor):
        # A copy, because parameters are views of one matrix and safetensors refuses shared memory.
        tensors[name] = value.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        return {"tensor": name}
    if isinstance(value, Mapping):
        # Pairs, because JSON would turn an optimiser's integer keys into text.
        return {"dict": [[key, _pack(item, f"{name}/{key}".lstrip("/"), tensors)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return [_pack(item, f"{name}/{index}", tensors) for index, item in enumerate(value)]
    return value


def _unpack(value: Any, tensors: dict[str, Tensor]) -> Any:
    if isinstance(value, list):
        return [_unpack(item, tensors) for item in value]
    if not isinstance(value, dict):
        return value
    if "dict" in value:
        return {key: _unpack(item, tensors) for key, item in value["dict"]}
    return tensors[value["tensor"]] if "tensor" in value else tensors[value["bytes"]].numpy().tobytes()


def save_tree(path: Path, tree: Mapping[str, Any]) -> None:
    tensors: dict[str, Tensor] = {}
    structure = json.dumps(_pack(tree, "", tensors))
    # One metadata key, because safetensors writes several in random order and equal files should be equal.
    write_file(path, safetensors.torch.save(tensors, {"forge": f"{digest(tensors, structure)} {structure}"}))


def load_tree(path: Path) -> dict[str, Any]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            checksum, _, structure = (file.metadata() or {}).get("forge", "").partition(" ")
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise DamagedFileError(f"{path} is damaged: {error}.") from None
    if checksum != digest(tensors, structure):
        raise DamagedFileError(f"{path} is damaged: its checksum does not match its contents.")
    return _unpack(json.loads(structure), tensors)
