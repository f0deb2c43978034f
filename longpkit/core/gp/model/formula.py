"""Formulas such as `se(age) + categorical(id) + se(age)*categorical(id)`, parsed and never run."""

import ast
import warnings

from longpkit.core.gp.model.kernels import Kernel, make_kernel
from longpkit.errors import InputError

MAX_TERMS = 200
MAX_CHARACTERS = 20_000

Product = tuple[Kernel, ...]


def parse_formula(formula: str) -> list[Product]:
    """The formula's terms, each a product of kernels. Brackets multiply out."""
    if not isinstance(formula, str) or not formula.strip():
        raise _malformed(formula, "it is empty or not text")
    if len(formula) > MAX_CHARACTERS:
        raise InputError(f"A formula may have at most {MAX_CHARACTERS:,} characters.")
    source = " ".join(formula.strip().splitlines())
    try:
        with warnings.catch_warnings(action="ignore"):
            return _expand(ast.parse(source, mode="eval").body, source)
    except (SyntaxError, UnicodeError, RecursionError, MemoryError) as error:
        raise _malformed(formula, getattr(error, "msg", "it is not a sum of terms")) from None


def _expand(node: ast.expr, source: str) -> list[Product]:
    match node:
        case ast.BinOp(op=ast.Add() | ast.Mult()):
            left, right = _expand(node.left, source), _expand(node.right, source)
            adding = isinstance(node.op, ast.Add)
            if (len(left) + len(right) if adding else len(left) * len(right)) > MAX_TERMS:
                raise InputError(f"A formula may have at most {MAX_TERMS} terms.")
            return left + right if adding else [a + b for a in left for b in right]
        case ast.Call(func=ast.Name(id=name), args=[column], keywords=keywords):
            settings = {str(word.arg): _value(word.value, source) for word in keywords}
            return [(make_kernel(name, str(_value(column, source)), settings),)]
    piece = ast.get_source_segment(source, node)
    raise _malformed(source, f"{piece!r} is not a kernel of one column")


def _value(node: ast.expr, source: str) -> object:
    """A literal, or else the text as typed: a bare word is a column or a level."""
    try:
        return ast.literal_eval(node)
    except ValueError, TypeError:
        return ast.get_source_segment(source, node)


def _malformed(formula: object, reason: str) -> InputError:
    return InputError(
        f"Cannot read the formula {formula!r}: {reason}. Join kernels with + and *, as in "
        "se(age) + categorical(id) + se(age)*categorical(id). Name each setting, as in "
        "periodic(age, period=12), and quote a column whose name has spaces."
    )
