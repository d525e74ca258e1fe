"""Whatever happens to a file, it opens with consistent tensors or raises our own error."""

import math
import random

import numpy as np
import pytest

from mezzotint.blocks.dtypes import F32, Q8_0, WEIGHT_TYPES, Encoded
from mezzotint.errors import MezzotintError
from mezzotint.formats.gguf_model import write_model
from mezzotint.formats.source import open_model

PATCHES = [b"\0" * 8, b"\xff" * 8, b"\xff\xff\xff\x7f", b"\x09\0\0\0", b"-", b"9", b"[", b"null"]


def mutate(original, rng):
    data = bytearray(original)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) + 1)
        patch = rng.choice([rng.randbytes(1), bytes([rng.randrange(13)]), rng.choice(PATCHES)])
        replaced = rng.choices([len(patch), 0, len(data)], weights=[12, 1, 1])[0]
        data[at : at + replaced] = patch
    return data


def check_mutations(source, path, count):
    original, rng, refused = path.read_bytes(), random.Random(0), 0
    for _ in range(count):
        path.unlink()  # An earlier round may still have it mapped.
        path.write_bytes(mutate(original, rng))
        try:
            model = open_model(source)
        except MezzotintError:
            refused += 1
            continue
        for tensor in model.tensors.values():
            if dtype := WEIGHT_TYPES.get(tensor.type_name):
                values = tensor.data.size // dtype.block_bytes * dtype.block_length
                assert values == math.prod(tensor.shape)
            tensor.release()
    assert refused > count // 4


def test_a_mutated_gguf_raises_only_our_error(tmp_path):
    tensors = {
        "unet.a": Encoded(Q8_0, (1, 32), np.zeros(34, np.uint8)),
        "unet.b": Encoded(F32, (2,), np.zeros(8, np.uint8)),
    }
    path = tmp_path / "m.gguf"
    write_model(
        path,
        name="m",
        configs={"unet": {"a": [1]}, "scheduler": {}},
        recipe="q8_0",
        layout={name: (tensor.dtype, tensor.shape) for name, tensor in tensors.items()},
        load=tensors.__getitem__,
    )
    check_mutations(path, path, 1500)


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("unet/diffusion_pytorch_model.safetensors", 500),
        ("model_index.json", 60),
        ("tokenizer/vocab.json", 60),
        ("tokenizer/merges.txt", 60),
    ],
)
def test_a_folder_with_a_mutated_file_raises_only_our_error(sd_folder, name, count):
    check_mutations(sd_folder, sd_folder / name, count)
