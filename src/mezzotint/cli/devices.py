"""`mezzotint devices`."""

from mezzotint.blocks.processor import choose_processor
from mezzotint.devices.registry import DEVICES


def devices() -> None:
    """List the devices that --device takes."""
    processor = choose_processor()
    for device in DEVICES.values():
        print(f"{device.name:<12}{device.summary}")
    print(f"\nThis machine: {processor.instruction_set} kernels, {processor.threads} threads.")
