"""What each kind of parameter becomes in the source. The compiler is the judge, through static_assert."""

import re

import pytest

import kjit

SAME = "template <class, class> constexpr bool same = false; template <class T> constexpr bool same<T, T> = true;\n"


def builds(source, entry, params, values=None, **rest):
    template = kjit.load_jit("probe", source=SAME + source, entries=[entry], params=params, **rest)
    assert template(**values or {}).refusal("sm_90") is None


@pytest.mark.parametrize(("value", "literal"), [(1e-6, "1e-6f"), (-2, "-2.f"), (1 / 3, "1.f / 3"), (3e38, "3e38f")])
def test_a_float_is_a_float_literal_of_the_nearest_value(value, literal):
    source = f"""static_assert(same<decltype(EPS), float> && 0 -EPS == -({literal}));
                 template <float kEps> __global__ void k() {{ static_assert(kEps == EPS); }}"""
    builds(source, "k<{eps}>", [kjit.floating("eps")], {"eps": value}, defines=["EPS={eps}"])


@pytest.mark.parametrize("value", [float("nan"), float("inf"), 1e39])
def test_a_float_must_be_finite(value):
    template = kjit.load_jit("probe", source="//", entries=["k"], params=[kjit.floating("eps")])
    assert "is not a finite float" in template(eps=value).refusal("sm_90")


@pytest.mark.parametrize(
    ("words", "given", "label"),
    [
        (["int", "ns::Tile<64, 32>"], "ns::Tile<64, 32>", "ns_Tile_64_32"),
        (["int", "ns::Tile<64, 32>"], "ns_Tile_64_32", "ns_Tile_64_32"),
        ({"big": "ns::Tile<128, 32>", "small": "ns::Tile<64, 32>"}, "small", "small"),
    ],
)
def test_a_choice_may_be_a_type_or_a_scoped_enumerator(words, given, label):
    source = """namespace ns { template <int, int> struct Tile {}; enum class Mode { kSum, kMax }; }
                template <class T, ns::Mode kMode> __global__ void k() {
                  static_assert(same<T, ns::Tile<64, 32>> && kMode == ns::Mode::kMax);
                }"""
    params = [kjit.choice("tile", words), kjit.choice("mode", ["ns::Mode::kSum", "ns::Mode::kMax"])]
    template = kjit.load_jit("probe", source=SAME + source, entries=["k<{tile}, {mode}>"], params=params)
    spec = template(tile=given, mode="ns::Mode::kMax")
    assert spec.refusal("sm_90") is None
    assert repr(spec) == f"<kjit.Specialization probe tile={label} mode=ns::Mode::kMax>"
    with pytest.raises(ValueError, match=re.escape("probe: tile=ns::Tile<1, 1> is not")):
        template(tile="ns::Tile<1, 1>", mode="ns::Mode::kMax")


@pytest.mark.parametrize("words", [["int; int"], ["A<1"], ["int, int"], ["a\nb"], ["A<1>", "A<-1>"], ["1=int"], [""]])
def test_a_choice_lists_only_single_types_that_can_be_told_apart(words):
    with pytest.raises(ValueError, match=r"^parameter t: "):
        kjit.load_jit("probe", source="//", entries=["k"], params=[kjit.choice("t", words)])


@pytest.mark.parametrize(
    ("dtypes", "include", "dtype", "expected"),
    [
        ("auto", "// #include <cuda_bf16.h>", "bf16", "kjit::Bf16"),
        ("auto", "#include <cuda_bf16.h>", "bf16", "__nv_bfloat16"),
        ("prelude", "#include <cuda_bf16.h>", "bf16", "kjit::Bf16"),
        ("toolkit", "", "bf16", "__nv_bfloat16"),
        ("auto", "", "fp8_e8m0", "kjit::Fp8E8m0"),
        ("auto", "", "torch.float4_e2m1fn_x2", "kjit::Fp4E2m1x2"),
        ("toolkit", "", "fp4_e2m1x2", "__nv_fp4x2_e2m1"),
        ("auto", "#include <kjit/prelude.cuh>", "int64", "kjit::i64"),
        ("auto", "#include <cstdint>", "int64", "int64_t"),
    ],
)
def test_a_template_says_whose_type_a_dtype_is(dtypes, include, dtype, expected):
    source = f"{include}\ntemplate <class T> __global__ void k() {{ static_assert(same<T, {expected}>); }}"
    builds(source, "k<{t}>", [kjit.dtype("t", default=dtype)], dtypes=dtypes)


def test_a_template_takes_32_parameters():
    params = [kjit.integer(f"p{n}") for n in range(32)]
    source = "template <int... kAll> __global__ void k() { static_assert((kAll + ...) == 496); }"
    builds(source, f"k<{', '.join(f'{{p{n}}}' for n in range(32))}>", params, {f"p{n}": n for n in range(32)})


def test_a_parameter_reaches_an_option_and_other_braces_stay():
    source = "constexpr int zero = 0, n = N, list[] = LIST; static_assert(n == 40); __global__ void k() {}"
    builds(source, "k", [kjit.integer("n", default=40)], options=["-DN={n}", "--maxrregcount={n}", "-DLIST={zero}"])
    with pytest.raises(ValueError, match="a choice can only follow the ="):
        kjit.load_jit("probe", source="//", entries=["k"], params=[kjit.choice("c", ["I"])], options=["-{c}/usr"])


def test_rules_hold_across_parameters():
    params = [kjit.integer("rope"), kjit.integer("head"), kjit.choice("mode", ["M::kA", "M::kB"], default="M::kA")]
    rules = ["{rope} <= {head}: {rope} exceeds {head}", "{mode} == 'M::kB' or {head} % {rope} == 0"]
    template = kjit.load_jit("probe", source="__global__ void k() {}", entries=["k"], params=params, rules=rules)
    assert template(rope=160, head=128).refusal(90) == "probe: rope=160 exceeds head=128"
    for rope in 48, 0:
        assert template(rope=rope, head=128).refusal(90).endswith(f"or head=128 % rope={rope} == 0")
    assert template(rope=48, head=128, mode="M::kB").can_use(90)
    for rule, error in ("{rope} <=", ValueError), ("{rop} > 0", ValueError), (lambda _: True, TypeError):
        with pytest.raises(error, match=r"^(probe|load_jit): "):
            kjit.load_jit("probe", source="//", entries=["k"], params=params, rules=[rule])


def test_macros_break_neither_kjits_own_code_nor_a_struct():
    names = ["T", "value", "kind", "type", "codes", "of", "bits", "Fp16", "offset"]
    source = "struct P { int offset; }; __global__ void k(P, float*) {}\n"
    source += "".join(f"#define {name} 256\n" for name in names) + "#include <kjit/prelude.cuh>"
    template = kjit.load_jit("probe", source=source, entries=["k"], defines=["low=1", "x=1"], options=["-Dsize(n)=n"])
    assert kjit.op(template, "x: *[]", args="{offset = 1}, x", grid=1, block=1).template().refusal(90) is None
