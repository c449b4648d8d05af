"""A graph that was saved with a released `torch.ops.kjit` still calls the same thing."""

import pytest

pytest.importorskip("torch")

import torch_api

OLD = "kjit::op(Tensor x, Tensor(a!) out, Tensor? bias, SymInt size, bool flag=False) -> ()"


def test_every_schema_is_kept_or_extended(record):
    assert list(torch_api.breaks((record / "torch.txt").read_text().splitlines(), torch_api.describe())) == []


@pytest.mark.parametrize(
    ("old_text", "new_text", "is_break"),
    [
        ("::op", "::renamed", True),
        ("Tensor x", "Tensor y", True),
        ("Tensor x", "Tensor(b!) x", True),
        ("Tensor(a!)", "Tensor", True),
        ("Tensor? bias", "Tensor bias", True),
        ("=False", "", True),
        ("SymInt", "float", True),
        ("False", "True", True),
        (", bool flag=False", "", True),
        ("size,", "size, float eps=1.0,", True),
        ("False)", "False, *, int more)", True),
        ("-> ()", "-> Tensor", True),
        ("False)", "False, Tensor? more=None)", False),
        ("Tensor x", "Tensor? x", False),
        ("Tensor(a!)", "Tensor(a!)?", False),
        ("size", "size=0", False),
        ("a!", "b!", False),
    ],
)
def test_the_check_tells_a_break_from_an_addition(old_text, new_text, is_break):
    assert any(torch_api.breaks([OLD], [OLD.replace(old_text, new_text)])) == is_break
