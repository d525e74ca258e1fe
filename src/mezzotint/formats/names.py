"""How the tensor names in files map to ours."""

import re

# (components, pattern, replacement). Our names are those of today's diffusers and transformers.
_RENAMES = (
    (("text",), r"^text_model\.", ""),
    (("unet", "vae"), r"(\battentions\.\d+)\.query\.", r"\1.to_q."),
    (("unet", "vae"), r"(\battentions\.\d+)\.key\.", r"\1.to_k."),
    (("unet", "vae"), r"(\battentions\.\d+)\.value\.", r"\1.to_v."),
    (("unet", "vae"), r"(\battentions\.\d+)\.proj_attn\.", r"\1.to_out.0."),
)


def our_name(component: str, file_name: str) -> str:
    """Our name for a tensor in the weights of "unet", "text" or "vae"."""
    for components, pattern, replacement in _RENAMES:
        if component in components:
            file_name = re.sub(pattern, replacement, file_name)
    return f"{component}.{file_name}"
