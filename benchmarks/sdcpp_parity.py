"""Hold mezzotint-sd to the real stable-diffusion.cpp: `python -m benchmarks.sdcpp_parity`.

Each program writes a GGUF of a full-size seeded model, and then both draw from both files with the
same seed and flags. It needs `benchmarks/install.sh`, and exits with 1 if a pair is under 45 dB.
"""

import argparse
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from PIL import Image
from safetensors.numpy import save_file
from stable_diffusion_cpp import StableDiffusion

from benchmarks.architectures import ARCHITECTURES
from benchmarks.cache import WORK, cached
from benchmarks.pictures import psnr_db
from benchmarks.seeded import write_folder

# 30 dB is the same picture to the eye, but leaving out the LoRA below would still reach 37.
FLOOR_DB = 45
SIDE = 64
# Their keyword for each flag of a case, where it is not the flag's own name.
_KEYWORDS = {
    "steps": "sample_steps",
    "sampling_method": "sample_method",
    "init_img": "init_image",
    "mask": "mask_image",
}
_PLAIN = {"prompt": "a lovely cat", "steps": 1, "cfg_scale": 1, "sampling_method": "euler_a"}


def cases(scratch: Path) -> dict[str, dict[str, Any]]:
    """Flags by the name of the case. The files that they need are written to `scratch`."""
    rng = np.random.default_rng(0)
    Image.fromarray(rng.integers(0, 256, (8, 8, 3), np.uint8)).resize((SIDE, SIDE)).save(
        picture := scratch / "picture.png"
    )
    white = np.zeros((SIDE, SIDE), np.uint8)
    white[13:42, 20:61] = 255
    Image.fromarray(white).save(mask := scratch / "mask.png")
    layer = "lora_unet_up_blocks_3_attentions_2_transformer_blocks_0_attn1_to_out_0"
    down, up = (rng.standard_normal(shape, np.float32) / 4 for shape in ((4, 320), (320, 4)))
    lora = {"lora_down.weight": down, "lora_up.weight": up, "alpha": np.array(2, np.float32)}
    save_file({f"{layer}.{key}": x for key, x in lora.items()}, scratch / "style.safetensors")
    weighted = "a (lovely:1.4) [cat] BREAK ((on a mat))"
    return {
        "one step": {},
        "euler_a": {"steps": 3, "eta": 1},
        "prompt": {"prompt": weighted, "negative_prompt": "blurry", "cfg_scale": 2, "clip_skip": 3},
        "lora": {"prompt": "a lovely cat<lora:style:0.8>"},
        "img2img": {"init_img": picture, "steps": 4, "strength": 0.4, "eta": 1},
        "mask": {"init_img": picture, "mask": mask, "steps": 4, "strength": 0.4, "eta": 1},
        "dpm++2s_a": {"sampling_method": "dpm++2s_a", "scheduler": "karras", "steps": 2, "eta": 1},
        "dpm++2m": {"sampling_method": "dpm++2m", "scheduler": "sgm_uniform", "steps": 3},
        "tcd": {"sampling_method": "tcd", "steps": 2, "eta": 0.3},
    }


def compare(model: Path, chosen: dict[str, dict[str, Any]], scratch: Path) -> Iterator[float]:
    """The PSNR between the two programs' pictures, for each case."""
    # Seeded weights can mislead the probe for the prediction type, so both programs are told.
    theirs = StableDiffusion(
        model_path=str(model), prediction="eps", lora_model_dir=str(scratch), verbose=False
    )
    for name, case in chosen.items():
        flags = _PLAIN | case | {"width": SIDE, "height": SIDE}
        keywords = {
            _KEYWORDS.get(key, key): str(value) if isinstance(value, Path) else value
            for key, value in flags.items()
        }
        expected = theirs.generate_image(**keywords)[0].convert("RGB")
        flags |= {"prediction": "eps", "lora_model_dir": scratch, "output": scratch / "ours.png"}
        _ours(model=model, **flags)
        decibels = psnr_db(np.asarray(Image.open(flags["output"])), np.asarray(expected))
        print(f"{model.name:<18}{name:<12}{decibels:5.1f} dB", flush=True)
        yield decibels


def _ours(**flags: Any) -> None:
    arguments = [str(part) for k, v in flags.items() for part in (f"--{k.replace('_', '-')}", v)]
    program = Path(sys.executable).with_name("mezzotint-sd")
    done = subprocess.run([program, *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)


def main() -> None:
    """Compare, on the file that it writes in every case, and on ours in the first."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=ARCHITECTURES, default="sd-turbo")
    parser.add_argument("--type", default="q8_0")
    parser.add_argument("--quick", action="store_true", help="only the first case")
    options = parser.parse_args()
    folder = cached(WORK / options.model, partial(write_folder, ARCHITECTURES[options.model]))
    with TemporaryDirectory(dir=WORK) as directory:
        scratch = Path(directory)
        every = cases(scratch)
        first = {"one step": every["one step"]}
        theirs, ours = (scratch / f"{who}-{options.type}.gguf" for who in ("theirs", "ours"))
        _ours(mode="convert", model=folder, type=options.type, output=ours)
        results = list(compare(ours, first, scratch))
        StableDiffusion(verbose=False).convert(
            str(folder), output_path=str(theirs), output_type=options.type.lower()
        )
        results += compare(theirs, first if options.quick else every, scratch)
    sys.exit(min(results) < FLOOR_DB)


if __name__ == "__main__":
    main()
