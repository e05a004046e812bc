"""The device to compute on, and the precision that is fast there."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from histolens.models.options import Precision

# The numbers of glibc's mallopt settings, and the largest block that it will keep on its heap.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _LARGEST_HEAP_BLOCK = -1, -3, 2**25


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def uses_bfloat16(device: torch.device, precision: Precision) -> bool:
    """Only where the hardware has it: emulated bfloat16 is slower than float32."""
    if precision == "float32":
        return False
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def autocast(device: torch.device, enabled: bool) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled)


def cast_convolutions(network: torch.nn.Module) -> None:
    """To bfloat16, in place and once, rather than by autocast for every batch."""
    for module in network.modules():
        if type(module) is torch.nn.Conv2d:
            module.to(torch.bfloat16).to(memory_format=torch.channels_last)


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """Stop glibc from handing each batch's memory back to the kernel, only to fault it in again.

    Afterwards its thresholds are those that it reaches by itself once large blocks are in use.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_MMAP_THRESHOLD, _LARGEST_HEAP_BLOCK)
    libc.mallopt(_TRIM_THRESHOLD, 2**30)
    try:
        yield
    finally:
        libc.mallopt(_TRIM_THRESHOLD, 2 * _LARGEST_HEAP_BLOCK)
