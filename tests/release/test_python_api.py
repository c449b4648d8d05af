"""Every call that a released Python package took still means the same."""

import pytest
import python_api


def test_the_package_keeps_every_name_parameter_and_default(record):
    released = (record / "python.txt").read_text().splitlines()
    assert list(python_api.breaks(released, set(python_api.describe()))) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("f(a)", "g(a)"),
        ("f(a, b)", "f(b, a)"),
        ("f(a)", "f(renamed)"),
        ("f(a, *, b=1)", "f(a)"),
        ("f(a=1)", "f(a=2)"),
        ("f(a=1)", "f(a=True)"),
        ("f(*, a=1)", "f(*, a)"),
        ("f(a)", "f(a, b)"),
        ("f(a)", "f(a, *, b)"),
        ("f(a)", "f(*, a)"),
        ("f(a)", "f(a, /)"),
        ("f(a, c=0)", "f(a, b=0, c=0)"),
        ("f(*args)", "f(a=0, *args)"),
        ("f(*args)", "f()"),
        ("f(**values)", "f()"),
        ("T unpacks as a, b", "T unpacks as a, b, c"),
    ],
)
def test_the_check_finds_a_break(old, new):
    assert len(list(python_api.breaks([old], {new}))) == 1


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("f(a)", "f(a, b=0, *, c=None)"),
        ("f(a, *, b)", "f(a=0, *, b=0)"),
        ("f(*, a=1, b=2)", "f(*, b=2, a=1)"),
        ("f(*, a=1)", "f(a=1)"),
    ],
)
def test_the_check_allows_an_addition(old, new):
    assert list(python_api.breaks([old], {new})) == []
