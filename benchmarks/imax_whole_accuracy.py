"""What `offload=all` does to pictures from the trained CIFAR-10 model.

python -m benchmarks.imax_whole_accuracy [--seeds 8]
"""

import argparse

import numpy as np

from benchmarks.imax_accuracy import decibels, pictures
from mezzotint import imax


def main() -> None:
    """Print each picture's PSNR against f32 on this machine, and their median."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=8)
    seeds = parser.parse_args().seeds
    f32 = pictures("f32", "cpu", seeds)
    for name, device in (("cpu", "cpu"), ("the array", imax.device(overrides={"offload": "all"}))):
        each = [decibels(255**2, error) for error in pictures("q8_0", device, seeds) - f32]
        listed = ", ".join(f"{ratio:.1f}" for ratio in each)
        print(f"q8_0 on {name}: median {np.median(each):.1f} dB of {listed}", flush=True)


if __name__ == "__main__":
    main()
