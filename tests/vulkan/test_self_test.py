"""The self-test on a driver with planted faults, and the cache of its verdicts."""

import pytest

# SPIR-V capabilities
EVERY_SHADER, SUBGROUP_ARITHMETIC, COOPERATIVE_MATRIX = 1, 63, 6022


def answer(quern, model, **options):
    return quern.run("run", model, "-p", "?", "--device", "vulkan", **options)


def test_a_wrong_kernel_gives_way_with_a_warning_each_time(on, model):
    quern = on(ODD_WRONG=SUBGROUP_ARITHMETIC)
    for _ in range(2):
        output, diagnostics = answer(quern, model)
        assert output == "Yes€!"
        assert "warning: the kernel attention.rows.subgroup failed its self-test (it gave" in diagnostics


def test_check_does_not_pass_on_the_kernel_that_takes_its_place(on):
    quern = on(ODD_WRONG=SUBGROUP_ARITHMETIC)
    report = quern("check", "--device", "vulkan", "--op", "softmax", status=1)
    assert "the kernel softmax.subgroup failed its self-test" in report and ": 0 passed" in report
    quern("check", "--device", "vulkan", "--op", "softmax", "--disable", "softmax.subgroup,reduce.subgroup")


def test_a_kernel_that_does_not_build_gives_way(on, model):
    output, diagnostics = answer(on(ODD_UNBUILT=COOPERATIVE_MATRIX), model)
    assert output == "Yes€!"
    assert "warning: the kernel attention.matrices failed its self-test (the shader" in diagnostics


def test_a_wrong_kernel_of_the_simple_tier_is_an_error(on, model):
    output, diagnostics = answer(on(ODD_WRONG=EVERY_SHADER), model, status=1)
    assert output == "" and "there is no simpler one" in diagnostics


def test_verdicts_and_pipelines_are_cached(on, model):
    quern = on()
    assert "warning" not in answer(quern, model)[1]
    first, shaders = quern.calls(), len(quern.shaders())
    answer(quern, model)
    second = quern.calls()
    assert first["cached_bytes"] == [0] and second["cached_bytes"][0] > 0
    # One for the prompt, and one for each token after the first.
    assert len(second["last_submission"]) == 6 < len(first["last_submission"])
    assert len(quern.shaders()) < shaders


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-1],
        lambda data: data[:30] + bytes([data[30] ^ 1]) + data[31:],
        lambda data: data[:20] + b"\xff" * 4 + data[24:],
        lambda data: b"something else entirely" * 9,
    ],
)
def test_a_damaged_cache_is_rebuilt(on, model, damage):
    quern = on(QUERN_VULKAN_TIER="simple")
    answer(quern, model)
    [file] = quern.cache.iterdir()
    whole = file.read_bytes()
    file.write_bytes(damage(whole))
    output, diagnostics = answer(quern, model)
    assert output == "Yes€!" and "is being rebuilt" in diagnostics
    assert file.read_bytes() == whole


def test_a_cache_that_cannot_be_written_is_a_warning(on, model):
    quern = on(QUERN_VULKAN_TIER="simple")
    quern.cache.write_text("")
    output, diagnostics = answer(quern, model)
    assert output == "Yes€!" and diagnostics.count("set QUERN_CACHE") == 1
