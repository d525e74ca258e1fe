"""What Linux says about this CPU and this process."""

import os
import platform
from pathlib import Path

import psutil


def cpu_name() -> str:
    """The CPU's name, with its family and model because cloud machines give only a brand."""
    info = _fields("/proc/cpuinfo")
    name = info.get("model name", platform.machine())
    if "cpu family" in info:
        name += f" (family {info['cpu family']}, model {info['model']})"
    return name


def has_bf16() -> bool:
    """Whether the CPU multiplies bfloat16 in hardware."""
    info = _fields("/proc/cpuinfo")
    flags = info.get("flags", info.get("Features", "")).split()
    return not {"avx512_bf16", "amx_bf16", "bf16"}.isdisjoint(flags)


def core_count() -> int:
    """The physical cores that this process may use. Hyperthreads slow the peers down."""
    allowed = len(os.sched_getaffinity(0))
    return min(allowed, psutil.cpu_count(logical=False) or allowed)


def peak_resident_mib() -> float:
    """This process's peak resident memory, pages of mapped files included.

    getrusage's ru_maxrss survives fork and exec, so it may be the parent's peak. VmHWM does not.
    """
    return int(_fields("/proc/self/status")["VmHWM"].split()[0]) / 1024


def _fields(path: str) -> dict[str, str]:
    pairs = (line.partition(":") for line in Path(path).read_text().splitlines())
    return {key.strip(): value.strip() for key, _, value in pairs}
