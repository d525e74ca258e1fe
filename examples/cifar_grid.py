"""Draw a grid of pictures from the real CIFAR-10 model: `python examples/cifar_grid.py OUT.png`."""

import sys

from PIL import Image

import mezzotint

COLUMNS, ROWS, CELL = 8, 3, 96


def main(path: str) -> None:
    """The first run downloads the model, which is 143 MB."""
    model = mezzotint.load("google/ddpm-cifar10-32", dtype="q8_0")
    result = model.generate(steps=20, sampling_method="ddim", seed=0, batch_count=COLUMNS * ROWS)

    grid = Image.new("RGB", (COLUMNS * CELL, ROWS * CELL))
    for index, image in enumerate(result.images):
        row, column = divmod(index, COLUMNS)
        grid.paste(
            image.resize((CELL, CELL), Image.Resampling.BICUBIC), (column * CELL, row * CELL)
        )
    grid.save(path)
    print(f"wrote {path}: {len(result.images)} pictures in {result.report.seconds:.1f} s")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "demo.png")
