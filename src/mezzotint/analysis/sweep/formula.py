"""Constraints and objectives: arithmetic on a design's keys and figures. No code is ever run."""

import ast
import difflib
import operator
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from mezzotint.errors import MezzotintError

MAX_CHARACTERS = 300
_FLAGS = {"true": True, "false": False}
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Mod: operator.mod,
}
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_ALLOWED = (
    *(ast.BinOp, ast.BoolOp, ast.UnaryOp, ast.Compare, ast.Name, ast.Attribute, ast.Constant),
    *(ast.And, ast.Or, ast.Not, ast.USub, ast.Load, *_ARITHMETIC, *_COMPARISONS),
)


class _NoValue(Exception):
    """A figure that the formula reads is empty."""


@dataclass(frozen=True)
class Formula:
    """Such as `lanes * lmm_kib <= 1024`."""

    text: str
    tree: ast.expr
    names: frozenset[str]

    def value(self, values: Mapping[str, Any]) -> Any:
        """The result, or None if it reads an empty figure or divides by zero."""
        try:
            return _evaluate(self.tree, values)
        except (_NoValue, ArithmeticError):
            return None
        except TypeError as error:
            raise MezzotintError(
                f"{self.text!r} treats text as a number. Compare text only with == or !=."
            ) from error


def parse_formula(text: str, known: Collection[str]) -> Formula:
    """A formula that reads only the `known` names."""
    refusal = MezzotintError(
        f"Cannot read {text!r:.80}. Write up to {MAX_CHARACTERS} characters of keys, figures, "
        "numbers and quoted text, with + - * / % < <= == != >= > and, or, not."
    )
    if len(text) > MAX_CHARACTERS:
        raise refusal
    try:
        tree = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, MemoryError) as error:
        raise refusal from error
    nodes = list(ast.walk(tree))
    if not all(isinstance(node, _ALLOWED) for node in nodes):
        raise refusal
    within = {node.value for node in nodes if isinstance(node, ast.Attribute)}
    named = (node for node in nodes if isinstance(node, ast.Name | ast.Attribute))
    names = frozenset(ast.unparse(node) for node in named if node not in within) - _FLAGS.keys()
    if unknown := names.difference(known):
        close = difflib.get_close_matches(min(unknown), known, 1)
        raise MezzotintError(
            f"{text!r} names {min(unknown)}, which is no key of the device and no figure. "
            + (f"Did you mean {close[0]}?" if close else "If it is text, put it in quotes.")
        )
    return Formula(text.strip(), tree, frozenset(names))


def _evaluate(node: ast.expr, values: Mapping[str, Any]) -> Any:
    match node:
        case ast.Constant(value=constant):
            return constant
        case ast.BinOp(left=left, op=op, right=right):
            return _ARITHMETIC[type(op)](_number(left, values), _number(right, values))
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return not _evaluate(operand, values)
        case ast.UnaryOp(operand=operand):
            return -_number(operand, values)
        case ast.BoolOp(op=joint, values=parts):
            results = (_evaluate(part, values) for part in parts)
            return all(results) if isinstance(joint, ast.And) else any(results)
        case ast.Compare(left=left, ops=ops, comparators=others):
            terms = [_evaluate(term, values) for term in (left, *others)]
            return all(_COMPARISONS[type(op)](*terms[i : i + 2]) for i, op in enumerate(ops))
    name = ast.unparse(node)
    if (value := _FLAGS.get(name, values.get(name))) is None:
        raise _NoValue
    return value


def _number(node: ast.expr, values: Mapping[str, Any]) -> float:
    if not isinstance(value := _evaluate(node, values), int | float):
        raise TypeError
    return value
