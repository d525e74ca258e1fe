"""Writing a model as one GGUF file, a tensor at a time."""

import os

from mezzotint.blocks.dtypes import Encoded
from mezzotint.blocks.processor import choose_processor
from mezzotint.formats.atomic import check_writable
from mezzotint.formats.gguf_model import write_model
from mezzotint.pipeline.opened import open_checked, recipe_for
from mezzotint.pipeline.run import Progress
from mezzotint.pipeline.tokenizer import portable_spec


def convert(
    source: str | os.PathLike[str],
    output: str | os.PathLike[str],
    dtype: str | None,
    threads: int | None,
    progress: Progress,
) -> int:
    """Write every weight of the model in the recipe `dtype`, and return the weights' bytes."""
    check_writable(output)
    engine = choose_processor(threads).start()
    model = open_checked(source, recipe_for(dtype))
    configs = dict(model.files.configs)
    if model.build_tokenizer():
        configs["tokenizer"] = portable_spec(model.tokenizer_spec)

    store = model.weights
    layout = {name: (store.types[name], shape) for name, shape in store.shapes.items()}
    total_bytes = sum(kind.size_bytes(shape) for kind, shape in layout.values())
    done_bytes = 0

    def load(name: str) -> Encoded:
        nonlocal done_bytes
        tensor = store.convert(engine, name)
        done_bytes += tensor.data.size
        progress("convert", done_bytes / total_bytes)
        return tensor

    write_model(
        output,
        name=model.files.name,
        configs=configs,
        recipe=model.recipe,
        layout=layout,
        load=load,
    )
    return total_bytes
