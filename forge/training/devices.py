"""Choosing a device, and making what runs on it repeatable."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.utils.deterministic

from forge.errors import InputError


def pick_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9][0-9]?))?", name):
        raise InputError(f"--device cannot be {name!r}. Choose from: auto, cpu, cuda, cuda:N.")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"--device {name}: this torch sees {torch.cuda.device_count()} GPUs. Use --device cpu.")
    return device


def multiplies_bfloat16(device: torch.device) -> bool:
    """Whether the hardware does. Where it is only emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def keep_freed_memory() -> None:
    """Stop glibc from handing each step's tensors back to the system, and faulting them in again a step later.

    It maps every block larger than the largest that it has freed, up to 32 MB. Elsewhere this does nothing.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)


def seed_torch(seed: int, step: int, device: torch.device) -> None:
    """Make torch's next draws (initial weights, dropout) depend on the seed and the step alone."""
    # Python's hash of a tuple of integers is the same in every process, and mixes both into the low
    # 32 bits, which are all that the CPU generator uses.
    mixed = hash((seed, step))
    torch.default_generator.manual_seed(mixed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(mixed)


@contextmanager
def repeatable(device: torch.device) -> Iterator[None]:
    """Use the CPU's deterministic kernels, and leave the caller's random state as it was."""
    mode = torch.get_deterministic_debug_mode()
    fills = torch.utils.deterministic.fill_uninitialized_memory  # type: ignore[attr-defined]
    if device.type == "cpu" and not mode:
        # Otherwise the gradient of `weights[indices]` is summed in an order that depends on the threads.
        torch.set_deterministic_debug_mode("warn")
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    try:
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            yield
    finally:
        torch.set_deterministic_debug_mode(mode)
        torch.utils.deterministic.fill_uninitialized_memory = fills  # type: ignore[attr-defined]
