"""The formula parser on generated input."""

from contextlib import suppress
from itertools import product

from hypothesis import given, settings
from hypothesis import strategies as st

import longpkit as lk
from longpkit.core.gp.model.formula import parse_formula

COLUMNS = st.text("ab1 _*+()'\"\\é", min_size=1, max_size=8).filter(
    lambda name: name == name.strip()
)
FACTORS = st.tuples(st.sampled_from(["se", "warped", "binary", "categorical", "zerosum"]), COLUMNS)
SUMS = st.lists(FACTORS, min_size=1, max_size=3)


def written(factors, joint):
    return joint.join(f"{kernel}({column!r})" for kernel, column in factors)


def parsed(formula):
    return [[(k.name, k.covariate) for k in term] for term in parse_formula(formula)]


@given(st.lists(SUMS, min_size=1, max_size=3), st.sampled_from(["", " ", " \n"]))
def test_a_written_formula_parses_back_and_so_does_its_print(terms, gap):
    formula = f"{gap}+{gap}".join(written(term, f"{gap}*{gap}") for term in terms)
    assert parsed(formula) == terms
    assert parsed("+".join("*".join(map(str, term)) for term in parse_formula(formula))) == terms


@given(SUMS, SUMS)
def test_brackets_multiply_out(left, right):
    formula = f"({written(left, '+')})*({written(right, '+')})"
    assert parsed(formula) == [list(pair) for pair in product(left, right)]


PIECES = ["se", "periodic", "(", ")", "(age)", "(age, period=", "+", "*", "1", "'", ",", "[]", "\0"]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_anything_else_is_parsed_or_refused(formula):
    with suppress(lk.InputError):
        assert parse_formula(formula)
