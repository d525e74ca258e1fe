"""Our own GGUF: a whole model with its configs. docs/files.md describes the layout."""

import json
import os
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

import numpy as np

from mezzotint.blocks.dtypes import DType, Encoded
from mezzotint.errors import MezzotintError
from mezzotint.formats.atomic import atomic_write
from mezzotint.formats.gguf_reader import read_header, read_tensors
from mezzotint.formats.mapped_file import MappedFile
from mezzotint.formats.model_files import ModelFiles
from mezzotint.formats.text_files import parse_object

ARCHITECTURE = "mezzotint"
FORMAT_VERSION = 1

_VERSION_KEY = "mezzotint.format_version"
_RECIPE_KEY = "mezzotint.recipe"
_CONFIG_PREFIX = "mezzotint.config."


def read_model(file: MappedFile) -> ModelFiles:
    """Open a GGUF that `write_model` wrote, in this release or an earlier one."""
    header = read_header(file)
    metadata = header.metadata
    _check_ours(file, metadata)

    def text(key: str) -> str:
        value = metadata.get(key)
        if not isinstance(value, str):
            raise file.damaged(f"its metadata has no text for {key}")
        return value

    def config(component: str) -> dict[str, Any]:
        return parse_object(file, text(_CONFIG_PREFIX + component), f"its {component} config")

    def has_config(component: str) -> bool:
        return _CONFIG_PREFIX + component in metadata

    configs = {"unet": config("unet"), "scheduler": config("scheduler")}
    if has_config("text") or has_config("vae"):
        tokenizer = config("tokenizer") if has_config("tokenizer") else {}
        configs |= {"text": config("text"), "vae": config("vae"), "tokenizer": tokenizer}
    return ModelFiles(
        name=text("general.name") if "general.name" in metadata else file.path.stem,
        format="gguf",
        configs=configs,
        tensors=read_tensors(file, header),
        channels_last=True,
        recipe=text(_RECIPE_KEY),
    )


def write_model(
    path: str | os.PathLike[str],
    *,
    name: str,
    configs: Mapping[str, Mapping[str, Any]],
    recipe: str,
    layout: Mapping[str, tuple[DType, tuple[int, ...]]],
    load: Callable[[str], Encoded],
) -> None:
    """Write a model atomically, holding one tensor at a time.

    `layout` gives each tensor's type and row-major shape. `load` is called once for each of its
    names, in order, and must return just that.
    """
    import gguf

    with atomic_write(path) as temporary, closing(gguf.GGUFWriter(None, ARCHITECTURE)) as writer:
        # A name that comes from a folder may hold bytes that are not UTF-8.
        writer.add_name(name.encode(errors="replace").decode())
        writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
        writer.add_uint32(_VERSION_KEY, FORMAT_VERSION)
        writer.add_string(_RECIPE_KEY, recipe)
        for component, config in configs.items():
            writer.add_string(_CONFIG_PREFIX + component, json.dumps(config, separators=(",", ":")))
        for tensor_name, (dtype, shape) in layout.items():
            # Given uint8 in place of void, the writer would take `shape` to count bytes.
            writer.add_tensor_info(
                tensor_name,
                shape,
                np.dtype(np.void),
                dtype.size_bytes(shape),
                gguf.GGMLQuantizationType(dtype.ggml_id),
            )

        writer.write_header_to_file(temporary)
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for tensor_name, (dtype, shape) in layout.items():
            tensor = load(tensor_name)
            if (tensor.dtype, tensor.shape) != (dtype, shape):
                raise ValueError(f"{tensor_name} was loaded with another type or shape than listed")
            writer.write_tensor_data(tensor.data)
            del tensor  # Or it would live while the next one loads.


def _check_ours(file: MappedFile, metadata: Mapping[str, Any]) -> None:
    architecture = metadata.get("general.architecture")
    if architecture != ARCHITECTURE:
        detail = f" (architecture {architecture!r:.40})" if architecture else ""
        raise MezzotintError(
            f"{file.path} is a GGUF file from another program{detail}, which mezzotint does not "
            "read. Give the model's diffusers folder, or make a GGUF from that with "
            "`mezzotint convert`."
        )
    version = metadata.get(_VERSION_KEY)
    if type(version) is not int or version < 1:
        raise file.damaged(f"its metadata has no valid {_VERSION_KEY}")
    if version > FORMAT_VERSION:
        raise MezzotintError(
            f"{file.path} has format version {version}, and this mezzotint reads up to version "
            f"{FORMAT_VERSION}. Upgrade mezzotint, or convert the model again."
        )
