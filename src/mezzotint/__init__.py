"""Diffusion image generation for hardware with no GPU."""
