"""The ConvNext U-Net of denoising-diffusion-pytorch 0.11.2, with seeded weights."""

import sys
from importlib import import_module
from unittest.mock import MagicMock

import torch


def package():
    """Its module also holds a trainer, for which it imports torchvision. No test needs either."""
    stand_in = sys.modules.setdefault("torchvision", mock := MagicMock())
    try:
        return import_module("denoising_diffusion_pytorch")
    finally:
        if stand_in is mock:
            del sys.modules["torchvision"]


def seeded_unet(*, attention=True, **sizes):
    torch.manual_seed(0)
    unet = package().Unet(use_convnext=True, **sizes).eval().requires_grad_(False)
    if not attention:
        unet.mid_attn = torch.nn.Identity()
        for level in (*unet.downs, *unet.ups):
            level[2] = torch.nn.Identity()
    for name, values in unet.named_parameters():
        if name.endswith((".g", ".b")):  # they start as 1 and 0, which would hide a mix-up
            values += torch.randn_like(values) / 4
    return unet
