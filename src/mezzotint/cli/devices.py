"""`mezzotint devices`."""

from mezzotint.blocks.processor import choose_processor
from mezzotint.devices.files import PRESETS, read_device


def devices() -> None:
    """List the presets that --device takes."""
    processor = choose_processor()
    for name in PRESETS:
        print(f"{name:<15}{read_device(name)['summary']}")
    print(f"\nThis machine: {processor.instruction_set} kernels, {processor.threads} threads.")
