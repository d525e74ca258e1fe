"""The flags that several commands take."""

from typing import Annotated

import typer

from mezzotint.weights.recipes import RECIPES

MODEL_HELP = "A diffusers folder, a GGUF from `convert`, or a Hugging Face name."

Model = Annotated[str, typer.Option("--model", "-m", help=MODEL_HELP)]
Type = Annotated[
    str | None,
    typer.Option("--type", help=f"The weights' type: {', '.join(RECIPES)}.", show_default="as is"),
]
Threads = Annotated[
    int | None,
    typer.Option("--threads", "-t", help="Never changes the result.", show_default="one a core"),
]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON.")]
