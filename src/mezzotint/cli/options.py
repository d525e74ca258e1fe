"""The flags that several commands take."""

from typing import Annotated

import typer

from mezzotint.weights.recipes import RECIPES

MODEL_HELP = "A diffusers folder, a GGUF from `convert`, or a Hugging Face name."
OWN = "the model's"
_SIDE = "A multiple of 8."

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
Device = Annotated[str, typer.Option(help="A TOML file, or a preset from `mezzotint devices`.")]
Sets = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a device's key.")
]
Report = Annotated[str | None, typer.Option(help="Also write the report to this JSON file.")]
Width = Annotated[int | None, typer.Option("--width", "-W", help=_SIDE, show_default=OWN)]
Height = Annotated[int | None, typer.Option("--height", "-H", help=_SIDE, show_default=OWN)]
