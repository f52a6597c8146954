"""quern/vision.h, through tests/api/vision_tool.cpp."""

import subprocess

import numpy as np
from PIL import Image


def test_each_way_to_give_an_image_and_each_misuse(build, quern, small_resnet, images, tmp_path):
    image = Image.open(images[0])
    padded = np.pad(np.asarray(image).reshape(image.height, -1), [(0, 0), (0, 5)])
    (tmp_path / "pixels").write_bytes(padded.tobytes())
    command = [
        build / "tests/vision_tool",
        small_resnet,
        images[0],
        tmp_path / "pixels",
        *map(str, image.size),
    ]
    output = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout
    results = dict(line.split(": ", 1) for line in output.splitlines())

    expected = quern.logits(small_resnet, images[0]).repeat(3, axis=0)
    for name in ["logits", "thread 0", "thread 1", "thread 2"]:
        np.testing.assert_array_equal(
            np.array(results.pop(name).split(), np.float32).reshape(3, -1), expected
        )
    assert {name: message.split(":")[0] for name, message in results.items()} == {
        "negative batch": "a batch of -1 images is out of range",
        "large batch": "a batch of 1025 images is out of range",
        "no classifier": "the argument `classifier` is NULL",
        "no context": "the argument `context` is NULL",
        "small logits": "`logits` holds 8 floats, and 3 x 3 are needed",
        "small input": "`input` holds 12287 floats, and 1 x 12288 are needed",
        "no image": "an image needs one of `path`, `bytes` and `pixels`",
        "short rows": "`row_bytes` is 320, and a row of 320 pixels has 960",
    }
