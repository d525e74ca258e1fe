"""A model given as one file: our GGUF opens, and anything else is refused by what it is."""

import re
from collections.abc import Collection
from pathlib import Path

from mezzotint.errors import MezzotintError
from mezzotint.formats import file_kinds
from mezzotint.formats.file_kinds import GIVE_A_MODEL
from mezzotint.formats.gguf_model import read_model
from mezzotint.formats.mapped_file import map_file
from mezzotint.formats.model_files import ModelFiles
from mezzotint.formats.safetensors_reader import read_safetensors

_USE_OTHER = "Give a diffusers folder of Stable Diffusion 1.x or 2.x."
_USE_FOLDER = "Give the whole diffusers folder, the one that holds model_index.json."
_USE_DIFFUSERS = (
    "Give the model's diffusers folder or Hugging Face name. To make a folder, load the file with "
    "diffusers' StableDiffusionPipeline.from_single_file and call save_pretrained."
)

# (a pattern that some tensor's name matches, what the file then is, remedy). The first match wins.
_CONTENTS = (
    (r"lora[._]|\.hada_|\.lokr_", "a LoRA, which only adjusts another model", _USE_OTHER),
    (r"^control_model\.|^controlnet_", "a ControlNet, which only guides another model", _USE_OTHER),
    (r"double_blocks\.|single_transformer_blocks\.", "a Flux model", _USE_OTHER),
    (r"^conditioner\.embedders\.1\.|label_emb\.|^add_embedding\.", "an SDXL model", _USE_OTHER),
    (r"^model\.diffusion_model\.", "a single-file checkpoint", _USE_DIFFUSERS),
    (r"^(down|input)_blocks\.", "one component of a model, its U-Net", _USE_FOLDER),
    (r"^decoder\.conv_in\.", "one component of a model, its VAE", _USE_FOLDER),
    (r"embeddings\.token_embedding\.", "one component of a model, its text encoder", _USE_FOLDER),
)


def read_single_file(path: Path) -> ModelFiles:
    """Open a file that the user gave as the model."""
    file = map_file(path)
    match file_kinds.identify(file):
        case file_kinds.GGUF:
            return read_model(file)
        case file_kinds.SAFETENSORS:
            description, remedy = _describe(read_safetensors(file))
        case file_kinds.ZIP as kind:
            description = kind.description
            remedy = f"Unpack it if it is an archive. {_USE_DIFFUSERS}"
        case file_kinds.PICKLE as kind:
            description, remedy = kind.description, _USE_DIFFUSERS
        case _:
            raise file_kinds.wrong_kind(file, "a model", GIVE_A_MODEL)
    raise MezzotintError(f"{path} is {description}, and mezzotint cannot run it. {remedy}")


def _describe(names: Collection[str]) -> tuple[str, str]:
    for pattern, description, remedy in _CONTENTS:
        if any(re.search(pattern, name) for name in names):
            return description, remedy
    return "a lone safetensors file of some other network", _USE_OTHER
