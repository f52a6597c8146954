"""Every op, through the C API, against PyTorch. This ties the reference interpreter to an outside truth."""

import math
import re
from pathlib import Path

import gguf
import pytest
import torch
from graph_api import Graph, Instance, Library, QuernError, c
from torch.nn import functional as F

pytestmark = pytest.mark.unsanitized("ASan must be linked into Python")

ROOT = Path(__file__).resolve().parent.parent.parent
INT = torch.int32


@pytest.fixture(params=["reference", "cpu"])
def device(request):
    return request.param


@pytest.fixture
def graph(build):
    torch.manual_seed(1)
    torch.set_num_threads(1)
    return Graph(Library(build))


def assert_close(got, expected, tolerance=1e-5):
    """The largest error, against the size of the values."""
    assert got.shape == expected.shape
    assert (got - expected).abs().max() <= tolerance * expected.abs().max()


@pytest.fixture
def run(graph, device):
    """Runs one op. A tensor among its operands is an input, and a number is a value of the graph."""

    def run(name, operands, attributes=()):
        inputs = [each for each in operands if torch.is_tensor(each)]
        values = [graph.input(each.shape, each.dtype) if torch.is_tensor(each) else each for each in operands]
        graph.output(graph.op(name, values, attributes), INT if name == "top_k" else torch.float32)
        return Instance(graph, device)(*inputs)

    return run


def exact_in_8_bits(*shape):
    """Each block of 32 holds 127, so that integer kernels round nothing."""
    codes = torch.randint(-127, 128, shape)
    codes[..., ::32] = 127
    return codes / 64


def quantised(graph, values, kind):
    """A weight of that type, and the values that it really holds."""
    stored = gguf.quantize(values.numpy(), gguf.GGMLQuantizationType[kind])
    held = torch.from_numpy(gguf.dequantize(stored, gguf.GGMLQuantizationType[kind]).copy())
    return graph.weight(stored, kind, values.shape), held


def last(x):
    return x.movedim(1, -1)


def window(size, stride, padding, dilation, output_padding=(0, 0)):
    axes = zip(size, stride, padding, output_padding, dilation, strict=False)
    return [number for k, s, p, extra, d in axes for number in (k, s, p, p - extra, d)]


def test_the_manual_and_these_tests_cover_every_op(graph):
    with pytest.raises(QuernError) as failure:
        graph.op("?", [])
    names = set(str(failure.value).split(" are ")[1].split(", "))
    assert len(names) > 40
    manual, tests = (ROOT / "docs/ops.md").read_text(), Path(__file__).read_text()
    for name in names:
        op, _, function = name.partition(".")
        assert re.search(rf"^\| `{op}[`.].*{function}", manual, re.MULTILINE), name
        assert f'"{name}"' in tests, name


UNARY = {
    "unary.silu": F.silu,
    "unary.gelu": F.gelu,
    "unary.gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "unary.exp": torch.exp,
    "unary.rsqrt": torch.rsqrt,
    "unary.log": torch.log,
    "unary.sqrt": torch.sqrt,
    "unary.abs": torch.abs,
    "unary.sin": torch.sin,
    "unary.relu": F.relu,
    "unary.sigmoid": torch.sigmoid,
    "unary.tanh": torch.tanh,
    "unary.hard_swish": F.hardswish,
    "unary.hard_sigmoid": F.hardsigmoid,
    "softmax": lambda x: torch.softmax(x, -1),
}
BINARY = {
    "binary.add": torch.add,
    "binary.subtract": torch.sub,
    "binary.multiply": torch.mul,
    "binary.divide": torch.div,
    "binary.maximum": torch.maximum,
    "binary.minimum": torch.minimum,
}
REDUCE = {"reduce.sum": torch.sum, "reduce.max": torch.amax, "reduce.mean": torch.mean}


@pytest.mark.parametrize("name", UNARY)
def test_activations(run, name):
    positive = name in ("unary.rsqrt", "unary.sqrt", "unary.log")
    x = torch.linspace(0.01 if positive else -12, 12, 3 * 331).reshape(3, 331)
    torch.testing.assert_close(run(name, [x]), UNARY[name](x.double()).float(), rtol=1e-5, atol=2e-6)


@pytest.mark.parametrize("name", ["unary.log", "unary.sqrt", "unary.abs", "unary.sin"])
@pytest.mark.parametrize("variant", ["", "baseline"])
def test_functions_over_every_magnitude(run, monkeypatch, name, variant):
    """The baseline has no fused multiply-add to hide a rounding."""
    monkeypatch.setenv("QUERN_CPU_VARIANT", variant)
    any_bits = torch.randint(-(2**31), 2**31, [100_000], dtype=INT).view(torch.float32)
    edges = torch.tensor([0, -0.0, 1, -1, 1e-45, 2**-126, 3.4e38, math.inf, -math.inf, math.nan])
    near_zeros = [1 + torch.randn(1000) / 1000, torch.arange(-5000, 5000).double().mul(math.pi).float()]
    x = torch.cat([any_bits, edges, *near_zeros, torch.randn(50_000) * 5000])
    expected = UNARY[name](x.double()).float()
    torch.testing.assert_close(run(name, [x]), expected, rtol=5e-7, atol=0, equal_nan=True)


@pytest.mark.parametrize("name", BINARY)
@pytest.mark.parametrize("small", [(3, 5, 37), (37,), (1,), (3, 1, 37), (5, 1)])
@pytest.mark.parametrize("order", [1, -1])
def test_either_operand_broadcasts(run, name, small, order):
    operands = [torch.randn(3, 5, 37), torch.randn(small)][::order]
    torch.testing.assert_close(run(name, operands), BINARY[name](*operands), rtol=1e-6, atol=0)


@pytest.mark.parametrize("name", REDUCE)
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_reductions(run, name, axis):
    x = torch.randn(4, 19, 37)
    assert_close(run(name, [x], [axis]), REDUCE[name](x, axis, keepdim=True))


def test_moving_values(graph, device):
    x, y = torch.randn(4, 7, 33), torch.randn(4, 2, 33)
    a, b = graph.input(x.shape), graph.input(y.shape)
    cases = [
        (graph.op("slice", [a], [-1, 3, 10, 3]), x[..., 3:33:3]),
        (graph.op("slice", [a], [1, 1, 0, 2]), x[:, 1::2]),
        (graph.op("slice", [a], [0, 2, 2, 1]), x[2:]),
        (graph.op("transpose", [a], [2, 0, 1]), x.permute(2, 0, 1)),
        (graph.op("transpose", [a], [0, -1, -2]), x.transpose(1, 2)),
        (graph.op("concat", [b, a, b], [1]), torch.cat([y, x, y], 1)),
        (graph.op("concat", [a, a], [-1]), torch.cat([x, x], -1)),
        (graph.reshape(a, [2, -1, 3]), x.reshape(2, -1, 3)),
        (graph.op("constant", [], [1.5, -2]), torch.tensor([1.5, -2])),
        (graph.op("transpose", [graph.weight(x)], [1, 2, 0]), x.permute(1, 2, 0)),
    ]
    for value, _ in cases:
        graph.output(value)
    for got, (_, expected) in zip(Instance(graph, device)(x, y), cases, strict=True):
        assert torch.equal(got, expected)


KINDS = ["F32", "F16", "BF16", "Q8_0", "Q4_0", "Q5_1"]


@pytest.mark.parametrize("kind", KINDS)
def test_matmul(graph, run, kind):
    x = exact_in_8_bits(2, 5, 96)
    weight, held = quantised(graph, torch.randn(37, 96), kind)
    assert_close(run("matmul", [x, weight]), F.linear(x, held))


@pytest.mark.parametrize("kind", KINDS)
def test_gather(graph, run, kind):
    indices = torch.randint(37, (3, 4), dtype=INT)
    table, held = quantised(graph, torch.randn(37, 64), kind)
    assert_close(run("gather", [table, indices]), F.embedding(indices, held), 1e-6)


def test_top_k(run):
    x = torch.randn(5, 131)
    assert torch.equal(run("top_k", [x], [7]), x.topk(7).indices.int())


def test_take(run):
    x, indices = torch.randn(5, 19), torch.randint(19, (5, 3), dtype=INT)
    assert torch.equal(run("take", [x, indices]), x.gather(1, indices.long()))


@pytest.mark.parametrize("kind", ["F32", "Q4_0"])
@pytest.mark.parametrize("rows", [1, 2])
def test_experts_chosen_in_the_graph(graph, device, kind, rows):
    x, scores = exact_in_8_bits(9, rows, 64), torch.randn(9, 5)
    weights, held = quantised(graph, torch.randn(5, 21, 64), kind)
    operands = [graph.input(x.shape), weights, graph.op("top_k", [graph.input(scores.shape)], [2])]
    graph.output(graph.op("expert_matmul", operands))
    expected = torch.einsum("tkc,tkrc->tkr", x.expand(9, 2, 64), held[scores.topk(2).indices])
    assert_close(Instance(graph, device)(x, scores), expected)


def test_mix_experts(run):
    y, logits = torch.randn(5, 3, 70), torch.randn(5, 9)
    best = logits.topk(3)
    expected = torch.einsum("tkc,tk->tc", y, best.values.softmax(-1))
    assert_close(run("mix_experts", [y, logits, best.indices.int()]), expected)


def test_rms_norm(graph, run):
    x, gain = torch.randn(2, 3, 45), torch.randn(45)
    assert_close(run("rms_norm", [x, graph.weight(gain)], [0.1]), F.rms_norm(x, [45], gain, 0.1))


def test_layer_norm(graph, run):
    x, gain, bias = torch.randn(2, 3, 45) + 3, torch.randn(45), torch.randn(45)
    got = run("layer_norm", [x, graph.weight(gain), graph.weight(bias)], [0.1])
    assert_close(got, F.layer_norm(x, [45], gain, bias, 0.1))


@pytest.mark.parametrize("shape", [(1, 12, 7), (2, 12, 7), (1, 12, 5, 3), (2, 12, 5, 3), (1, 12, 2, 5, 3)])
@pytest.mark.parametrize("groups", [1, 3, 12])
def test_group_norm(graph, run, shape, groups):
    x, gain, bias = torch.randn(shape) + 1, torch.randn(12), torch.randn(12)
    operands = [last(x).squeeze(0), graph.weight(gain), graph.weight(bias)]
    got = run("group_norm", operands, [groups, 0.1, len(shape) - 2])
    assert_close(got, last(F.group_norm(x, groups, gain, bias, 0.1)).squeeze(0))


def test_group_norm_of_an_image_of_any_height(graph, device):
    x, gain = torch.randn(1, 8, 6, 5) + torch.arange(6)[:, None], torch.randn(8)
    operands = [graph.input([graph.symbol("height"), 5, 8]), *[graph.weight(gain)] * 2]
    graph.output(graph.op("group_norm", operands, [2, 0.1, 2]))
    instance = Instance(graph, device, [9])
    assert_close(instance(last(x)[0], sizes=[6]), last(F.group_norm(x, 2, gain, gain, 0.1))[0])
    with pytest.raises(QuernError, match="height is 0, too few for .*group_norm"):
        instance(torch.zeros(0, 5, 8), sizes=[0])


# The image's extents, then the window's size, stride, padding and dilation.
WINDOWS = [
    ((23,), (1,), (1,), (0,), (1,)),
    ((23,), (3,), (2,), (1,), (1,)),
    ((40,), (5,), (3,), (4,), (2,)),
    ((9, 11), (1, 1), (2, 2), (0, 0), (1, 1)),
    ((9, 11), (3, 3), (1, 1), (1, 1), (1, 1)),
    ((14, 13), (7, 7), (2, 2), (3, 3), (1, 1)),
    ((12, 17), (2, 3), (3, 2), (0, 2), (1, 3)),
]
each_window = pytest.mark.parametrize("case", WINDOWS, ids=lambda case: str(case).replace(" ", ""))


def torch_op(name, size):
    return getattr(F, f"{name}{len(size)}d")


@each_window
@pytest.mark.parametrize("batch, channels, outputs, groups", [(1, 3, 17, 1), (2, 12, 9, 3), (2, 4, 8, 4)])
def test_conv(graph, run, case, batch, channels, outputs, groups):
    image, size, *settings = case
    x, weight = torch.randn(batch, channels, *image), torch.randn(outputs, channels // groups, *size)
    got = run("conv", [last(x).squeeze(0), graph.weight(weight)], [*window(size, *settings), groups])
    assert_close(got, last(torch_op("conv", size)(x, weight, None, *settings, groups)).squeeze(0))


@pytest.mark.parametrize("case", [WINDOWS[2], WINDOWS[4], WINDOWS[6]])
@pytest.mark.parametrize("kind, groups", [("F16", 1), ("Q8_0", 1), ("Q4_0", 2)])
def test_conv_with_a_quantised_matrix(graph, run, case, kind, groups):
    image, size, *settings = case
    x = exact_in_8_bits(2, *image, 64)
    weight, held = quantised(graph, torch.randn(10, math.prod(size) * 64 // groups), kind)
    held = held.reshape(10, *size, -1).movedim(-1, 1)
    expected = torch_op("conv", size)(x.movedim(-1, 1), held, None, *settings, groups)
    assert_close(run("conv", [x, weight], [*window(size, *settings), groups]), last(expected))


@each_window
@pytest.mark.parametrize("batch, groups", [(1, 1), (2, 3)])
def test_conv_transpose(graph, run, case, batch, groups):
    image, size, stride, padding, dilation = case
    extra = [max(s, d) - 1 for s, d in zip(stride, dilation, strict=True)]
    x, weight = torch.randn(batch, 6, *image), torch.randn(6, 5, *size)
    attributes = [*window(size, stride, padding, dilation, extra), groups]
    expected = torch_op("conv_transpose", size)(x, weight, None, stride, padding, extra, groups, dilation)
    got = run("conv_transpose", [last(x).squeeze(0), graph.weight(weight)], attributes)
    assert_close(got, last(expected).squeeze(0))


@pytest.mark.parametrize("kind", ["F32", "Q8_0"])
def test_conv_transpose_with_a_matrix_of_groups(graph, run, kind):
    x = exact_in_8_bits(2, 9, 64)
    weight, held = quantised(graph, torch.randn(2 * 4 * 5, 32), kind)
    held = held.reshape(2, 4, 5, 32).permute(0, 3, 2, 1).reshape(64, 5, 4)
    expected = F.conv_transpose1d(x.movedim(-1, 1), held, None, 2, 1, 1, 2)
    assert_close(run("conv_transpose", [x, weight], [4, 2, 1, 0, 1, 2]), last(expected))


@pytest.fixture(params=["direct", "im2col"])
def form(request, monkeypatch, device):
    """The reference has no direct kernel, so it is not asked for one."""
    if device == "cpu" or request.param == "im2col":
        monkeypatch.setenv("QUERN_DWCONV", request.param)
    return request.param


@each_window
@pytest.mark.parametrize("name, batch, channels", [("depthwise_conv", 1, 37), ("conv", 2, 16)])
def test_depthwise_with_bias_and_activation(graph, device, form, case, name, batch, channels):
    image, size, *settings = case
    x, weight = torch.randn(batch, channels, *image), torch.randn(channels, 1, *size)
    bias = torch.randn(channels)
    attributes = window(size, *settings) + [channels] * (name == "conv")
    y = graph.op(name, [graph.input(last(x).shape), graph.weight(weight)], attributes)
    graph.output(graph.op("unary.hard_swish", [graph.op("binary.add", [y, graph.weight(bias)])]))
    expected = F.hardswish(torch_op("conv", size)(x, weight, bias, *settings, channels))
    assert_close(Instance(graph, device)(last(x)), last(expected))
    assert device != "cpu" or graph.plan(device)["depthwise"][form] == 1


def step_count(plan):
    return sum(row["steps"] for row in plan["kernels"] if not row["name"].startswith(("fuse", "layout")))


@each_window
@pytest.mark.parametrize("multiplier", [1, 3])
@pytest.mark.parametrize("as_matrix", [False, True])
def test_a_group_for_each_channel_is_one_depthwise_op(graph, device, form, case, multiplier, as_matrix):
    image, size, *settings = case
    x, weight = torch.randn(2, 37, *image), torch.randn(37 * multiplier, 1, *size)
    operands = [graph.input(last(x).shape), graph.weight(weight.flatten(1) if as_matrix else weight)]
    graph.output(graph.op("conv", operands, [*window(size, *settings), 37]))
    expected = torch_op("conv", size)(x, weight, None, *settings, 37)
    assert_close(Instance(graph, device)(last(x)), last(expected))
    if device == "cpu":
        plan = graph.plan(device)
        assert plan["depthwise"] == {"direct": 0, "im2col": 0, form: 1}
        assert step_count(plan) <= 6


@each_window
@pytest.mark.parametrize("multiplier", [1, 3])
@pytest.mark.parametrize("as_matrix", [False, True])
def test_a_transposed_group_for_each_channel_takes_a_few_steps(graph, run, case, multiplier, as_matrix):
    image, size, stride, padding, dilation = case
    x, weight = torch.randn(2, 37, *image), torch.randn(37, multiplier, *size)
    stored = graph.weight(last(weight).reshape(-1, 1) if as_matrix else weight)
    got = run("conv_transpose", [last(x), stored], [*window(size, stride, padding, dilation), 37])
    assert_close(
        got, last(torch_op("conv_transpose", size)(x, weight, None, stride, padding, 0, 37, dilation))
    )
    assert step_count(graph.plan("cpu")) <= 6


@pytest.mark.parametrize("taps", [64, 65, 128, 4300])
def test_a_long_transposed_filter_for_each_channel(graph, run, taps):
    x, weight = torch.randn(3, 5), torch.randn(3, 1, taps)
    got = run("conv_transpose", [x.T, graph.weight(weight)], [taps, 9, 0, 0, 1, 3])
    assert_close(got, F.conv_transpose1d(x, weight, None, 9, groups=3).T)


@pytest.mark.parametrize("source", ["quantised", "cut", "transposed", "computed"])
def test_a_depthwise_weight_from_anywhere(graph, device, source):
    stored = torch.randn(2, 5000, 32)
    if source == "quantised":
        weight, held = quantised(graph, stored[0], "Q8_0")
    elif source == "cut":
        weight, held = (
            graph.op("slice", [graph.weight(stored[0, :, None])], [2, 1, 9, 2]),
            stored[0, :, 1:18:2],
        )
    elif source == "transposed":
        weight = graph.reshape(graph.op("transpose", [graph.weight(stored)], [1, 0, 2]), [5000, 64])
        held = stored.transpose(0, 1).flatten(1)
    else:
        weight, held = graph.op("unary.tanh", [graph.weight(stored[0, :, None])]), stored[0].tanh()
    x, taps = torch.randn(7, 5000), held.shape[1]
    frames = graph.input([graph.symbol("frames"), 5000])
    graph.output(graph.op("conv", [frames, weight], [taps, 1, taps - 1, 0, 1, 5000]))
    expected = F.conv1d(F.pad(x.T, (taps - 1, 0)), held[:, None], groups=5000).T
    assert_close(Instance(graph, device, [9])(x, sizes=[7]), expected)


def test_many_layers_of_resampling_by_channel(graph):
    up, down = torch.randn(512, 1, 4) / 2, torch.randn(1024, 1, 4) / 2
    weights = graph.weight(up), graph.weight(down)
    value = graph.input([graph.symbol("frames"), 512])
    x = torch.randn(11, 512)
    expected = x.T.double()
    for _ in range(60):
        value = graph.op("conv_transpose", [value, weights[0]], [4, 2, 1, 1, 1, 512])
        value = graph.op("slice", [graph.op("conv", [value, weights[1]], [4, 2, 1, 1, 1, 512])], [1, 1, 0, 2])
        expected = F.conv_transpose1d(expected, up.double(), None, 2, 1, groups=512)
        expected = F.conv1d(expected, down.double(), None, 2, 1, groups=512)[1::2]
    graph.output(value)
    assert_close(Instance(graph, "cpu", [20])(x, sizes=[11]), expected.T)


@pytest.mark.parametrize("name", ["conv", "conv_transpose"])
def test_groups_stay_on_one_op(graph, run, name):
    """So a device with a kernel for groups is asked, once. The weight is part of a larger one."""
    x, whole = torch.randn(12, 9), torch.randn(14, 6, 3)
    weight = graph.op("slice", [graph.op("slice", [graph.weight(whole)], [0, 1, 12, 1])], [1, 2, 4, 1])
    got = run(name, [x.T, weight], [3, 1, 0, 0, 1, 3])
    assert_close(got, torch_op(name, [3])(x, whole[1:13, 2:], groups=3).T)
    assert [each["reason"] for each in graph.plan("cpu")["fallbacks"]] == [
        "it convolves one group at a time" if name == "conv" else "it has no kernel for conv_transpose"
    ]


def test_causal_depthwise_at_any_length(graph, device, form):
    weight = torch.randn(20, 1, 31).half()
    operands = [graph.input([graph.symbol("frames"), 20]), graph.weight(weight, "F16")]
    graph.output(graph.op("depthwise_conv", operands, [31, 1, 60, 0, 2]))
    instance = Instance(graph, device, [100])
    for frames in [100, 1, 37]:
        x = torch.randn(frames, 20)
        expected = F.conv1d(F.pad(x.T, (60, 0)), weight.float(), dilation=2, groups=20).T
        assert_close(instance(x, sizes=[frames]), expected)


@each_window
@pytest.mark.parametrize("name", ["pool.max", "pool.mean"])
def test_pools(run, case, name):
    image, size, stride, padding, dilation = case
    padding = [min(p, k // 2) for p, k in zip(padding, size, strict=True)]  # PyTorch's limit
    x = torch.randn(2, 19, *image) - 2
    if name == "pool.max":
        expected = torch_op("max_pool", size)(x, size, stride, padding, dilation)
    else:
        expected, dilation = torch_op("avg_pool", size)(x, size, stride, padding), (1, 1)
    assert_close(run(name, [last(x)], window(size, stride, padding, dilation)), last(expected))


def test_windows_and_overlap_add_are_unfold_and_fold(graph, device):
    size, stride, padding, dilation = (2, 3), (2, 1), (1, 2), (1, 2)
    x, attributes = torch.randn(2, 5, 8, 9), window(size, stride, padding, dilation)
    rows = graph.op("windows", [graph.input(last(x).shape)], [*attributes, 0])
    graph.output(rows)
    graph.output(graph.op("overlap_add", [rows], attributes))
    got_rows, got_image = Instance(graph, device)(last(x))
    unfolded = F.unfold(x, size, dilation, padding, stride)
    assert torch.equal(got_rows, unfolded.reshape(2, 5, 6, 5, 9).permute(0, 3, 4, 2, 1).flatten(3))
    assert_close(got_image, last(F.fold(unfolded, (8, 9), size, dilation, padding, stride)))


def attend(q, k, v, **options):
    heads_first = (each.transpose(-2, -3) for each in (q, k, v))
    return (
        F.scaled_dot_product_attention(*heads_first, enable_gqa=True, **options).transpose(-2, -3).flatten(-2)
    )


@pytest.mark.parametrize("batch", [(), (2,)])
@pytest.mark.parametrize("n, m, causal", [(13, 13, 0), (70, 70, 1), (5, 301, 0)])
def test_self_cross_and_causal_attention(run, batch, n, m, causal):
    q, k, v = torch.randn(*batch, n, 6, 20), torch.randn(*batch, m, 2, 20), torch.randn(*batch, m, 2, 20)
    assert_close(
        run("full_attention", [q, k, v], [0.3, causal]), attend(q, k, v, scale=0.3, is_causal=causal == 1)
    )


def test_attention_with_relative_positions(run):
    n = 11
    q, k, v, position_queries = torch.randn(4, n, 3, 16)
    position_keys = torch.randn(2 * n - 1, 3, 16)
    offsets = n - 1 - torch.arange(n)[:, None] + torch.arange(n)
    extra = torch.einsum("ihd,ijhd->hij", position_queries, position_keys[offsets])
    got = run("full_attention", [q, k, v, position_queries, position_keys], [0.25, 0])
    assert_close(got, attend(q, k, v, scale=0.25, attn_mask=0.25 * extra))


def test_rope(graph, device):
    x, positions = torch.randn(5, 3, 16), torch.tensor([0, 1, 7, 300, 4], dtype=INT)
    frequencies = 1e4 ** -(torch.arange(6) / 6)
    value, table = graph.input(x.shape), graph.op("rotations", [graph.input([5], INT)], frequencies.tolist())
    graph.output(graph.op("rope", [value, table]))
    turns = torch.exp(1j * positions[:, None, None] * frequencies.double())
    turned = torch.view_as_real(torch.view_as_complex(x[..., :12].reshape(5, 3, 6, 2)) * turns)
    assert_close(Instance(graph, device)(x, positions), torch.cat([turned.flatten(2), x[..., 12:]], -1))


@pytest.mark.parametrize("seen", [0, 50])
def test_attention_over_a_cache_filled_in_steps(graph, device, seen):
    tokens = graph.symbol("tokens")
    q, k, v = (graph.input([tokens, heads, 32]) for heads in (4, 2, 2))
    slots, positions, starts = (graph.input([tokens], INT) for _ in range(3))
    cache = graph.op("kv_write", [graph.add("kv_cache", *map(c.c_int64, (3, 2, 32))), k, v, slots])
    graph.output(graph.op("attention", [q, cache, positions, starts, graph.input([2], INT)], [0.2, seen]))
    instance, pages = Instance(graph, device, [100]), torch.tensor([2, 0], dtype=INT)

    q, k, v = (torch.randn(110, heads, 32).half().float() for heads in (4, 2, 2))  # a cache may be F16
    at = torch.arange(110, dtype=INT)
    slots = pages[at // 64] * 64 + at % 64
    steps = [slice(0, 100), slice(100, 101), slice(101, 110)]
    got = [
        instance(q[s], k[s], v[s], slots[s], at[s], at[s] * 0, pages, sizes=[s.stop - s.start]) for s in steps
    ]
    back = at[:, None] - at
    assert_close(torch.cat(got), attend(q, k, v, scale=0.2, attn_mask=(back >= 0) & (back < (seen or 110))))


@pytest.mark.parametrize("cap", [0, 1.5])
def test_damped_attention_over_a_cache_of_bytes(graph, device, cap):
    q, (k, v), sinks = torch.randn(70, 4, 32), exact_in_8_bits(2, 70, 2, 32), torch.randn(4)
    at, pages = torch.arange(70, dtype=INT), torch.tensor([0, 1], dtype=INT)
    inputs = [q, k, v, at, at * 0, pages, sinks]
    queries, keys, values, places, starts, table, extra = (graph.input(x.shape, x.dtype) for x in inputs)
    cache = graph.op("kv_write", [graph.op("byte_kv_cache", [], [2, 2, 32]), keys, values, places])
    graph.output(graph.op("damped_attention", [queries, cache, places, starts, table, extra], [0.2, 0, cap]))
    scores = 0.2 * torch.einsum("qhd,khd->hqk", q, k.repeat_interleave(2, 1))
    scores = (cap * torch.tanh(scores / cap) if cap else scores).masked_fill(at[:, None] < at, -math.inf)
    shares = torch.cat([scores, sinks[:, None, None].expand(4, 70, 1)], -1).softmax(-1)[..., :-1]
    expected = torch.einsum("hqk,khd->qhd", shares, v.repeat_interleave(2, 1)).flatten(1)
    assert_close(Instance(graph, device)(*inputs), expected)


def recur(graph, device, name, shape, attribute, by_token, constants):
    """Ten tokens from nothing, which are kept in slot 1; and the rest, twice, from there."""
    tokens = graph.symbol("tokens")
    operands = [graph.input([tokens, *x.shape[1:]]) for x in by_token] + [
        graph.input(x.shape) for x in constants
    ]
    slots = [graph.input([tokens], INT) for _ in range(2)]
    graph.output(graph.op(name, [graph.op("state", [], [3, *shape]), *operands, *slots], [attribute]))
    instance = Instance(graph, device, [100])

    def step(part, source, target):
        rows = [x[part] for x in by_token]
        targets = torch.full([len(rows[0])], target, dtype=INT)
        sources = torch.cat([torch.tensor([source], dtype=INT), targets[1:]])
        return instance(*rows, *constants, sources, targets, sizes=[len(targets)])

    start, rest = step(slice(10), -1, 1), step(slice(10, None), 1, 0)
    assert torch.equal(step(slice(10, None), 1, 2), rest)
    return torch.cat([start, rest])


def test_causal_conv(graph, device):
    x, taps = torch.randn(33, 70), torch.randn(4, 70)
    expected = F.silu(F.conv1d(F.pad(x.T, (3, 0)), taps.T[:, None], groups=70)).T
    assert_close(recur(graph, device, "causal_conv", [3, 70], 1, [x], [taps]), expected)


def test_gated_delta(graph, device):
    from transformers.models.qwen3_5.modeling_qwen3_5 import torch_recurrent_gated_delta_rule as rule

    q, k, v = torch.randn(33, 2, 32), torch.randn(33, 2, 32), torch.randn(33, 6, 64)
    rates, strengths, scales = torch.randn(33, 6), torch.rand(33, 6), -torch.rand(6)
    given = [q.repeat(1, 3, 1), k.repeat(1, 3, 1), v, scales * F.softplus(rates), strengths]
    options = {"initial_state": None, "output_final_state": False, "use_qk_l2norm_in_kernel": True}
    expected = rule(*(each[None] for each in given), **options)[0][0]
    x = torch.cat([each.flatten(1) for each in [q, k, v]], 1)
    assert_close(
        recur(graph, device, "gated_delta", [6, 32, 64], 1e-6, [x, rates, strengths], [scales]), expected
    )


def test_one_instance_takes_any_length(graph, device):
    down, up = torch.randn(16, 8, 3), torch.randn(16, 4, 4)
    x = graph.op("conv", [graph.input([graph.symbol("frames"), 8]), graph.weight(down)], [3, 2, 1, 1, 1, 1])
    heads = graph.reshape(graph.op("pool.max", [x], [2, 2, 0, 0, 1]), [-1, 2, 8])
    x = graph.op("full_attention", [heads] * 3, [0.01, 0])
    x = graph.op("conv_transpose", [x, graph.weight(up)], [4, 2, 1, 1, 1, 1])
    graph.output(x)
    graph.output(graph.op("reduce.mean", [x], [0]))
    instance = Instance(graph, device, [200])
    for frames in [200, 3, 4, 5, 6, 77, 199]:
        x = torch.randn(frames, 8)
        heads = F.max_pool1d(F.conv1d(x.T, down, None, 2, 1), 2).T.reshape(-1, 2, 8)
        expected = F.conv_transpose1d(attend(heads, heads, heads, scale=0.01).T, up, None, 2, 1).T
        got, mean = instance(x, sizes=[frames])
        assert_close(got, expected)
        assert_close(mean, expected.mean(0, keepdim=True))
    with pytest.raises(QuernError, match="frames is 201"):
        instance(torch.randn(201, 8), sizes=[201])


@pytest.mark.parametrize("name", REDUCE)
def test_input_shorter_than_a_window(graph, device, name):
    x, weight = torch.randn(5, 4), torch.randn(4, 4, 5)
    operands = [graph.input([graph.symbol("frames"), 4]), graph.weight(weight)]
    graph.output(graph.op(name, [graph.op("conv", operands, [5, 2, 0, 0, 1, 1])], [0]))
    instance = Instance(graph, device, [50])
    assert_close(instance(x, sizes=[5]), F.conv1d(x.T, weight, None, 2).T)
    for frames in range(5):
        if name == "reduce.sum" and frames >= 3:
            assert torch.equal(instance(x[:frames], sizes=[frames]), torch.zeros(1, 4))
            continue
        with pytest.raises(QuernError, match=f"frames is {frames}, too few for"):
            instance(x[:frames], sizes=[frames])


def test_attention_over_no_keys_gives_zeros(graph, device):
    q, k = torch.randn(3, 2, 8), torch.zeros(0, 2, 8)
    queries, keys = graph.input(q.shape), graph.input([graph.symbol("keys"), 2, 8])
    graph.output(graph.op("full_attention", [queries, keys, keys], [1, 0]))
    assert torch.equal(Instance(graph, device, [5])(q, k, sizes=[0]), torch.zeros(3, 16))
