"""A Job: the plans that one request runs, and how often. It needs no weights."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mezzotint.graph.graph import Graph
from mezzotint.pipeline.architecture import Architecture
from mezzotint.pipeline.settings import Settings
from mezzotint.plan.plan import Plan
from mezzotint.sampling.noise import RNGS
from mezzotint.sampling.samplers import sample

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

    def runs(self) -> list[tuple[Plan, int]]:
        """Each plan in running order, with the number of times that it runs."""
        pieces = Counter(len(tokens) for tokens in self.prompts)
        images = self.settings.batch_count
        calls = images * self._calls_for_a_sample()
        runs = [(plan, calls * (pieces[count] or 1)) for count, plan in self.unets.items()]
        first = [(self.text, sum(pieces.elements()))] if self.text else []
        return first + runs + ([(self.vae, images)] if self.vae else [])

    def multiply_adds(self, stage: str) -> int:
        """The work of a stage."""
        return sum(plan.multiply_adds * n for plan, n in self.runs() if plan.stage == stage)

    def _calls_for_a_sample(self) -> int:
        """Some samplers call the network more than once a step, so let this one run on nothing."""
        settings, timesteps = self.settings, []

        def predict(x: NDArray[np.float32], timestep: float) -> NDArray[np.float32]:
            timesteps.append(timestep)
            return np.zeros_like(x)

        schedule, method = settings.schedule(self.architecture), settings.sampling_method
        list(sample(predict, (1,), schedule, method, settings.steps, RNGS["cpu"](0), settings.eta))
        return len(timesteps)

    def working_bytes(self) -> int:
        """The most memory that the job holds at once, apart from weights."""
        arenas: dict[str, int] = {}
        for plan in self.plans:
            arenas[plan.stage] = arenas.get(plan.stage, 0) + sum(plan.arenas_bytes.values())
        pixels = self.settings.width * self.settings.height
        sample_bytes = 4 * self.architecture.unet.in_channels * pixels // self.architecture.scale**2
        # Pillow holds 4 bytes a pixel, and making a picture takes a few float copies of it.
        return (
            max(arenas.values())
            + self.settings.batch_count * (sample_bytes + 4 * pixels)
            + 48 * pixels
        )


def plan_job(
    architecture: Architecture,
    settings: Settings,
    encode: Callable[[str, int], Tokens],
    lower: Callable[[Graph], Plan],
) -> Job:
    """Build and lower the graphs that these settings need. `encode` is the tokenizer."""
    size = settings.height, settings.width
    if not architecture.text:
        plan = lower(architecture.unet_graph(*size, pieces=0))
        return Job(architecture, settings, (), None, {0: plan}, None)

    # The mix is scale * prompt + (1 - scale) * negative, and a term with no share is not run.
    shares = (
        (settings.prompt, settings.cfg_scale),
        (settings.negative_prompt, 1 - settings.cfg_scale),
    )
    length = architecture.text.max_position_embeddings
    prompts = tuple(encode(text, length) for text, share in shares if share)
    unets = {n: lower(architecture.unet_graph(*size, pieces=n)) for n in set(map(len, prompts))}
    text, vae = lower(architecture.text_graph()), lower(architecture.vae_graph(*size))
    return Job(architecture, settings, prompts, text, unets, vae)
