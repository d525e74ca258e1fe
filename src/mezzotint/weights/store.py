"""A model's weights in the types of a recipe, each made when it is first asked for."""

from collections.abc import Iterable

from mezzotint import _core
from mezzotint.blocks.dtypes import F32, DType, Encoded
from mezzotint.blocks.recode import recode
from mezzotint.errors import MezzotintError
from mezzotint.formats.model_files import ModelFiles
from mezzotint.graph.graph import Parameter
from mezzotint.weights.recipes import Recipe
from mezzotint.weights.widening import READABLE_TYPES, recodable, running_type


class WeightStore:
    """Tensors with their input channels last.

    One that already has its type and order is used where it lies in the mapped file. Any other is
    converted, and its pages in the file are then released, so a model is never held twice.
    """

    def __init__(self, files: ModelFiles, recipe: Recipe | None) -> None:
        """With no recipe, matrices and convolutions keep their types, if products run on them."""
        self._files = files
        self._converted: dict[str, Encoded] = {}
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.types: dict[str, DType] = {}
        for name, tensor in files.tensors.items():
            if tensor.type_name not in READABLE_TYPES or not tensor.shape or not tensor.stored.size:
                continue  # such as position_ids; `check` refuses one that a graph needs
            shape = tensor.shape
            if len(shape) == 4 and not files.channels_last:
                shape = (shape[0], *shape[2:], shape[1])
            self.shapes[name] = shape
            if len(shape) == 1:
                self.types[name] = F32
            else:
                reordered = self._needs_reordering(name)
                own_type = running_type(tensor.type_name, shape[-1], reordered=reordered)
                self.types[name] = recipe.choose(name, shape) if recipe else own_type

    def check(self, parameters: Iterable[Parameter]) -> None:
        """Refuse a file that lacks one of these weights, or has it in another shape."""
        for parameter in parameters:
            name = parameter.name
            if (tensor := self._files.tensors.get(name)) is None:
                problem = f"has no tensor {name}, which its config calls for"
            elif tensor.type_name not in READABLE_TYPES:
                raise MezzotintError(
                    f"{self._files.name} stores {name} as {tensor.type_name}. "
                    f"Use a copy of the model in one of {', '.join(READABLE_TYPES)}."
                )
            elif self.shapes.get(name) != parameter.shape:
                found = self.shapes.get(name, tensor.shape)
                problem = f"has {name} as {found}, where its config calls for {parameter.shape}"
            else:
                continue
            raise MezzotintError(
                f"{self._files.name} {problem}. Its weights and its config do not belong together: "
                "download it again."
            )

    def bytes_to_convert(self, names: Iterable[str]) -> int:
        """The memory that loading these will take. Mapped pages can be dropped, so do not count."""
        return sum(
            self.types[name].size_bytes(self.shapes[name])
            for name in names
            if name not in self._converted and not self._lies_ready(name)
        )

    def load(self, engine: _core.Engine, name: str) -> Encoded:
        """A tensor for running. A converted one is kept for the next time."""
        if self._lies_ready(name):
            return Encoded(self.types[name], self.shapes[name], self._files.tensors[name].data)
        if name not in self._converted:
            self._converted[name] = self.convert(engine, name)
        return self._converted[name]

    def convert(self, engine: _core.Engine, name: str) -> Encoded:
        """A copy of a tensor with its values checked, which the store does not keep."""
        tensor = self._files.tensors[name]
        stored = recodable(engine, tensor)
        try:
            converted = recode(
                engine, stored, self.types[name], channels_to_last=self._needs_reordering(name)
            )
        except FloatingPointError as error:
            stage = name.partition(".")[0]
            raise MezzotintError(
                f"The {stage} stage of {self._files.name} is damaged: {name} {error}. "
                "Download the model again."
            ) from error
        except OverflowError as error:
            raise MezzotintError(f"{name} {error}. Use the type bf16 or f32.") from error
        if self._lies_ready(name):
            converted.data[:] = stored.data  # quantizing a second time would round a second time
        tensor.release()
        return Encoded(converted.dtype, self.shapes[name], converted.data)

    def release(self, names: Iterable[str]) -> None:
        """Let the system have these tensors' mapped pages until they are next read."""
        for name in names:
            self._files.tensors[name].release()

    def _needs_reordering(self, name: str) -> bool:
        shape = self.shapes[name]
        return len(shape) == 4 and not self._files.channels_last

    def _lies_ready(self, name: str) -> bool:
        # Vectors are small, and a copy is aligned for reading as floats where a file may not be.
        tensor = self._files.tensors[name]
        same_type = self.types[name].name == tensor.type_name and tensor.strides is None
        return same_type and len(self.shapes[name]) > 1 and not self._needs_reordering(name)
