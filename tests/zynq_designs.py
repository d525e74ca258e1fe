"""Zynq backends, and a small network exported for them."""

from mezzotint.analysis.zynq.board_folder import board_files
from mezzotint.analysis.zynq.destination import write_files
from mezzotint.analysis.zynq.networks import seeded_network
from mezzotint.blocks.processor import choose_processor
from mezzotint.devices.registry import find_device
from mezzotint.models.convnext import ConvNextConfig, convnext_unet

# Its two levels fall on either side of the line between high and low resolution.
SMALL_CONFIG = ConvNextConfig(init_channels=5, block_out_channels=(6, 10), attention=True)
SMALL = convnext_unet(SMALL_CONFIG, 20, 18)


def backend_of(version="v2", **keys):
    return find_device(f"zynq-{version}", keys).backend(choose_processor(2))


def export_graph(folder, backend, graph=SMALL):
    write_files(folder, board_files(backend, seeded_network("a test", graph)))
    return folder
