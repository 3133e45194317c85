"""Sizes that may be symbolic. SymPy is slow to import, so whole numbers never touch it."""

import ast
import math
import operator
from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from reportgen.messages import say

if TYPE_CHECKING:
    from sympy import Expr

Size: TypeAlias = "int | Expr"

LARGEST = 1 << 63
MOST_PARTS, MOST_CALLS, MOST_TERMS, HIGHEST_DEGREE, HIGHEST_POWER = 400, 8, 256, 16, 62

OPERATORS: Mapping[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
FUNCTIONS: Mapping[str, tuple[str, Callable[..., Any]]] = {
    "Max": ("Max", max),
    "Min": ("Min", min),
    "Mod": ("Mod", operator.mod),
    "Floor": ("floor", math.floor),
    "Ceiling": ("ceiling", math.ceil),
}
"""Each function's name in SymPy, and its form for numbers."""


class SizeError(ValueError):
    """An expression that is no usable size."""


class _Built(NamedTuple):
    """A value, with bounds on what it would become if multiplied out."""

    value: Any  # a Fraction, or an expression
    terms: int = 1
    degree: int = 0


def symbol(name: str) -> Size:
    import sympy

    return sympy.Symbol(name, integer=True, positive=True)


def canonical(size: Size) -> Size:
    """The one form that all provably equal sizes share."""
    if isinstance(size, int):
        return size
    expanded = size.expand()
    return int(expanded) if expanded.is_Integer else expanded


def symbols_in(sizes: Iterable[Size]) -> list[str]:
    return sorted({each.name for size in sizes if not isinstance(size, int) for each in size.free_symbols})


def substitute(size: Size, values: Mapping[str, int]) -> Size:
    if isinstance(size, int):
        return size
    try:
        known = size.subs({each: values[each.name] for each in size.free_symbols if each.name in values})
    except (ZeroDivisionError, ValueError) as error:
        raise SizeError(say("{size} is undefined for the given values", size=str(size))) from error
    if not known.free_symbols and not known.is_Integer:
        raise SizeError(say("{size} is no whole number for the given values", size=str(size)))
    return int(known) if known.is_Integer else known


def size_of(tree: ast.expr, names: Mapping[str, Size]) -> Size:
    """The size that a syntax tree spells. Nothing is run, and no text is handed to SymPy's parser."""
    parts = list(ast.walk(tree))
    if len(parts) > MOST_PARTS or sum(isinstance(part, ast.Call) for part in parts) > MOST_CALLS:
        raise SizeError(say("a size is too long or too deeply nested"))
    try:
        value = _build(tree, names).value
    except ZeroDivisionError as error:
        raise SizeError(say("a size divides by zero")) from error
    except TypeError as error:
        raise SizeError(say("a function in a size has the wrong arguments")) from error
    if not isinstance(value, Fraction):
        return canonical(value)
    if value.denominator != 1:
        raise SizeError(say("the size {value} is no whole number", value=str(value)))
    return int(value)


def _build(tree: ast.expr, names: Mapping[str, Size]) -> _Built:
    match tree:
        case ast.Constant(int(number)):
            return _bounded(1, 0, lambda: Fraction(number))
        case ast.Name(name):
            if name not in names:
                raise SizeError(say("the size {name} is not defined", name=name))
            return _bounded(1, 1, lambda: names[name])
        case ast.UnaryOp(ast.USub(), operand):
            built = _build(operand, names)
            return built._replace(value=-built.value)
        case ast.BinOp(base, ast.Pow(), exponent) | ast.Call(ast.Name("Pow"), [base, exponent]):
            return _power(tree, _build(base, names), _build(exponent, names).value)
        case ast.Call(ast.Name("Rational"), [left, right]):
            return _build(ast.BinOp(left, ast.Div(), right), names)
        case ast.BinOp(left, sign, right) if type(sign) in OPERATORS:
            a, b = _build(left, names), _build(right, names)
            if isinstance(sign, ast.Div) and b.value == 0:
                raise ZeroDivisionError
            adds = isinstance(sign, ast.Add | ast.Sub)
            terms = a.terms + b.terms if adds else a.terms * b.terms
            degree = max(a.degree, b.degree) if adds else a.degree + b.degree
            return _bounded(terms, degree, lambda: OPERATORS[type(sign)](a.value, b.value))
        case ast.Call(ast.Name(name), arguments) if name in FUNCTIONS and 1 <= len(arguments) <= MOST_CALLS:
            return _call(name, [_build(argument, names) for argument in arguments])
        case ast.Call():
            return _opaque(tree)
    raise SizeError(say("a size holds something other than whole numbers, symbols, + - * / and calls"))


def _opaque(tree: ast.expr) -> _Built:
    return _Built(symbol(ast.unparse(tree)), 1, 1)


def _power(tree: ast.expr, base: _Built, exponent: Any) -> _Built:
    if not isinstance(exponent, Fraction) or exponent.denominator != 1:
        return _opaque(tree)
    times = abs(int(exponent))
    if times > HIGHEST_POWER:
        raise SizeError(say("a power in a size is too large"))
    return _bounded(base.terms**times, base.degree * times, lambda: base.value ** int(exponent))


def _call(name: str, arguments: list[_Built]) -> _Built:
    symbolic_name, of_numbers = FUNCTIONS[name]
    values = [each.value for each in arguments]
    if all(isinstance(value, Fraction) for value in values):
        return _Built(Fraction(of_numbers(*values)))
    import sympy

    terms, degree = sum(each.terms for each in arguments), max(each.degree for each in arguments)
    return _bounded(terms, degree, lambda: getattr(sympy, symbolic_name)(*values))


def _bounded(terms: int, degree: int, compute: Callable[[], Any]) -> _Built:
    if degree and (terms > MOST_TERMS or degree > HIGHEST_DEGREE):
        raise SizeError(say("a size is too large when multiplied out"))
    value = compute()
    if isinstance(value, int) or getattr(value, "is_Rational", False):
        value = Fraction(value.numerator, value.denominator)
    if not isinstance(value, Fraction):
        return _Built(value, terms, degree)
    if max(abs(value.numerator), value.denominator) >= LARGEST:
        raise SizeError(say("a number in a size is too large"))
    return _Built(value)
