"""A Job: the plans that one request runs, and how often. It needs no weights."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mezzotint.graph.graph import Graph
from mezzotint.pipeline.architecture import Architecture
from mezzotint.pipeline.settings import Settings
from mezzotint.pipeline.tokenizer import Tokenizer
from mezzotint.plan.plan import Plan

Tokens = NDArray[np.int32]  # (pieces, positions)


@dataclass(frozen=True)
class Job:
    """Guidance runs the U-Net on the prompt and on the negative prompt, and mixes the two."""

    architecture: Architecture
    settings: Settings
    prompts: tuple[Tokens, ...]  # the prompt before the negative prompt, if both are needed
    text: Plan | None
    unets: dict[int, Plan]  # by the number of pieces in a prompt; 0 for no prompt
    vae: Plan | None

    @property
    def plans(self) -> list[Plan]:
        """Every plan, in running order."""
        return [plan for plan in (self.text, *self.unets.values(), self.vae) if plan]

    @property
    def weight_names(self) -> list[str]:
        """Every weight that the plans read, once."""
        return list(dict.fromkeys(name for plan in self.plans for name in plan.weight_types))

    def multiply_adds(self, stage: str) -> int:
        """The work of a stage, if the sampler calls the U-Net once a step."""
        pieces = [len(tokens) for tokens in self.prompts]
        if stage == "unet":
            step = sum(self.unets[count].multiply_adds for count in pieces or [0])
            return step * self.settings.steps * self.settings.batch_count
        if stage == "text":
            return self.text.multiply_adds * sum(pieces) if self.text else 0
        return self.vae.multiply_adds * self.settings.batch_count if self.vae else 0

    def working_bytes(self) -> int:
        """The most memory that the job holds at once, apart from weights."""
        arenas: dict[str, int] = {}
        for plan in self.plans:
            arenas[plan.stage] = arenas.get(plan.stage, 0) + sum(plan.arenas_bytes.values())
        pixels = self.settings.width * self.settings.height
        sample = 4 * self.architecture.unet.in_channels * pixels // self.architecture.scale**2
        # Pillow holds 4 bytes a pixel, and making a picture takes a few float copies of it.
        return (
            max(arenas.values()) + self.settings.batch_count * (sample + 4 * pixels) + 48 * pixels
        )


def plan_job(
    architecture: Architecture,
    settings: Settings,
    tokenizer: Tokenizer | None,
    lower: Callable[[Graph], Plan],
) -> Job:
    """Build and lower the graphs that these settings need."""
    size = settings.height, settings.width
    if not architecture.text or not tokenizer:
        plan = lower(architecture.unet_graph(*size, pieces=0))
        return Job(architecture, settings, (), None, {0: plan}, None)

    # The mix is scale * prompt + (1 - scale) * negative, and a term with no share is not run.
    shares = (
        (settings.prompt, settings.cfg_scale),
        (settings.negative_prompt, 1 - settings.cfg_scale),
    )
    length = architecture.text.max_position_embeddings
    prompts = tuple(tokenizer.encode(text, length) for text, share in shares if share)
    unets = {n: lower(architecture.unet_graph(*size, pieces=n)) for n in set(map(len, prompts))}
    text, vae = lower(architecture.text_graph()), lower(architecture.vae_graph(*size))
    return Job(architecture, settings, prompts, text, unets, vae)
