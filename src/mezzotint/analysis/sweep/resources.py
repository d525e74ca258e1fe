"""What a design costs in hardware, as the columns `resources.*` of a sweep."""

from mezzotint.backends.imax.configuration import ROWS
from mezzotint.backends.program import Backend
from mezzotint.backends.zynq.backend import ZynqBackend
from mezzotint.devices.registry import Device

PREFIX = "resources."
_NAMES = {
    "host": ("cores",),
    "imax": ("cores", "pes", "memory_mib"),
    "zynq": ("bram36", "dsp", "lut"),
}


def resource_columns(device: Device) -> list[str]:
    """The same for every design of a kind. A kind that is not listed here has none."""
    return [f"{PREFIX}{name}" for name in _NAMES.get(device.kind.partition(".")[0], ())]


def count_resources(device: Device, backend: Backend) -> dict[str, float | None]:
    """By column. Bitstreams take turns on a chip, so the largest need counts."""
    design, counts = device.design, {}
    if isinstance(backend, ZynqBackend):
        needs = backend.engine.resources().values()
        for name in _NAMES["zynq"]:
            known = [used for need in needs if (used := getattr(need, name)) is not None]
            counts[name] = max(known, default=None)
    elif device.kind in _NAMES:
        counts["cores"] = design.host.cores
    if device.kind == "imax":
        pes = design.lanes * ROWS
        counts |= {"pes": pes, "memory_mib": pes * design.lmm_kib // 1024}
    return {f"{PREFIX}{name}": count for name, count in counts.items()}
