"""`--tensor-type-rules`: a user's own rules, which come before a recipe's."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from mezzotint.blocks.dtypes import DType
from mezzotint.errors import MezzotintError

MAX_RULES_CHARACTERS = 10_000


@dataclass(frozen=True)
class TypeRule:
    """Tensors in whose name the pattern is found take the type, if its blocks divide their rows."""

    pattern: re.Pattern[str]
    dtype: DType

    def applies(self, name: str, shape: tuple[int, ...]) -> bool:
        """Vectors are always f32."""
        fits = len(shape) > 1 and shape[-1] % self.dtype.block_length == 0
        return fits and self.pattern.search(name) is not None


def parse_type_rules(text: str, types: Mapping[str, DType]) -> tuple[TypeRule, ...]:
    """Read `regex=type,regex=type`. A comma ends a rule only after its type."""
    if len(text) > MAX_RULES_CHARACTERS:
        raise MezzotintError(
            f"The type rules are over {MAX_RULES_CHARACTERS:,} characters. Cut them."
        )
    by_name = {name.lower(): dtype for name, dtype in types.items()}
    *parts, rest = re.split(r"=\s*(\w+)\s*(?:,|$)", text)
    if rest.strip():
        raise MezzotintError(f"The type rule {rest!r} has no type. Write it as regex=type.")
    rules = []
    for pattern, name in zip(parts[::2], parts[1::2], strict=True):
        if name.lower() not in by_name:
            raise MezzotintError(
                f"A type rule cannot give {name!r}. Choose from {', '.join(types)}."
            )
        try:
            rules.append(TypeRule(re.compile(pattern.strip()), by_name[name.lower()]))
        except (re.error, RecursionError, OverflowError) as error:
            raise MezzotintError(
                f"The type rule {pattern!r:.80} is no regular expression: {error}. Correct it."
            ) from error
    return tuple(rules)
