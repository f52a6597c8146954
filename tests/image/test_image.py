"""Decoding against Pillow, and preprocessing against timm's transform."""

import io
import struct
import subprocess
import zlib

import numpy as np
import pytest
from image_models import picture
from PIL import Image, ImageOps

PICTURE = picture(67, 45)


def encoded(image, kind, **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def as_pillow_reads(content):
    return np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert("RGB"), int)


def png(width, height, depth, colour, rows):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row for row in rows)))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")


class Tool:
    def __init__(self, build, folder):
        self.program = build / "tests/image_tool"
        self.folder = folder

    def run(self, content, *arguments, status=0):
        (self.folder / "misnamed.txt").write_bytes(content)
        command = [self.program, "misnamed.txt", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, timeout=60, cwd=self.folder)
        assert done.returncode == status and b"Sanitizer" not in done.stderr, done.stderr
        return done.stderr.decode() if status else done.stdout

    def decode(self, content):
        return as_pillow_reads(self.run(content))

    def error(self, content):
        return self.run(content, status=1)


@pytest.fixture
def tool(build, tmp_path):
    return Tool(build, tmp_path)


@pytest.mark.parametrize(
    ("kind", "mode"),
    [("PNG", mode) for mode in ["RGB", "RGBA", "L", "LA", "P", "1"]]
    + [("BMP", mode) for mode in ["RGB", "RGBA", "L", "P", "1"]]
    + [("GIF", "P"), ("GIF", "L")],
)
def test_lossless_files_give_pillows_pixels(tool, kind, mode):
    image = PICTURE.convert(mode)
    if mode.endswith("A"):
        image.putalpha(picture(67, 45, 1).convert("L"))
    content = encoded(image, kind)
    np.testing.assert_array_equal(tool.decode(content), as_pillow_reads(content))


def test_a_tiny_file_is_not_taken_for_a_cut_one(tool):
    for kind in ["PNG", "BMP", "GIF"]:
        assert tool.decode(encoded(Image.new("RGB", (1, 1), (9, 8, 7)), kind)).tolist() == [[[9, 8, 7]]]


def test_an_animation_gives_its_first_frame(tool):
    content = encoded(PICTURE, "GIF", save_all=True, append_images=[picture(67, 45, 1)])
    np.testing.assert_array_equal(tool.decode(content), as_pillow_reads(content))


def test_a_bmp_with_its_top_row_first(tool):
    content = bytearray(encoded(PICTURE, "BMP"))
    content[22:26] = struct.pack("<i", -45)
    np.testing.assert_array_equal(tool.decode(content), np.asarray(PICTURE)[::-1])


@pytest.mark.parametrize(("mode", "colour"), [("RGB", 2), ("L", 0)])
def test_sixteen_bits_keep_their_high_byte(tool, mode, colour):
    image = PICTURE.convert(mode)
    rows = [row.astype(">u2").tobytes() for row in np.asarray(image, int) * 256 + 99]
    np.testing.assert_array_equal(tool.decode(png(67, 45, 16, colour, rows)), image.convert("RGB"))


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("RGB", {}),
        ("RGB", {"subsampling": "4:4:4", "quality": 98}),
        ("RGB", {"subsampling": "4:2:2"}),
        ("RGB", {"progressive": True}),
        ("RGB", {"restart_marker_rows": 1}),
        ("RGB", {"keep_rgb": True}),
        ("L", {}),
        ("CMYK", {}),
    ],
)
def test_jpeg_gives_pillows_pixels(tool, mode, options):
    image = PICTURE.convert(mode)
    if mode == "CMYK":
        image = Image.merge(mode, [*image.split()[:3], picture(67, 45, 1).convert("L")])
    # Phones append a video or a second picture.
    content = encoded(image, "JPEG", **options) + b"trailing data"
    np.testing.assert_array_equal(tool.decode(content), as_pillow_reads(content))


@pytest.mark.parametrize("orientation", range(10))
def test_exif_orientation(tool, orientation):
    exif = Image.Exif()
    exif.endian = "<>"[orientation % 2]
    exif.update({0x10F: "maker", 0x112: orientation})
    for kind in ["PNG", "JPEG"]:
        content = encoded(PICTURE, kind, exif=exif)
        np.testing.assert_array_equal(tool.decode(content), as_pillow_reads(content))


def test_damaged_exif_has_no_effect(tool):
    plain = tool.decode(encoded(PICTURE, "JPEG"))
    for exif in [b"", b"MM\0*\xff\xff\xff\xff", b"II*\0\x08\0\0\0\xff\xff\x12\x01"]:
        np.testing.assert_array_equal(tool.decode(encoded(PICTURE, "JPEG", exif=b"Exif\0\0" + exif)), plain)


@pytest.mark.parametrize(
    ("kind", "options"),
    [("JPEG", {}), ("JPEG", {"progressive": True}), ("PNG", {}), ("BMP", {}), ("GIF", {})],
)
def test_a_cut_file_is_refused(tool, kind, options):
    content = encoded(PICTURE, kind, **options)
    for length in [*range(20, len(content) - 8, len(content) // 12), len(content) - 8]:
        assert "it is cut short" in tool.error(content[:length]), length


def test_a_jpeg_whose_download_stopped_in_a_file_of_full_size(tool):
    content = encoded(PICTURE, "JPEG")
    assert "misnamed.txt" in tool.error(content[:-400] + bytes(400))


def test_a_cut_jpeg_with_an_end_marker_added(tool):
    assert "is damaged" in tool.error(encoded(PICTURE, "JPEG")[:-400] + b"\xff\xd9")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"<!DOCTYPE html><p>Not found", "is no image"),
        (b"RIFF\0\0\0\0WAVEfmt ", "is no image"),
        (png(8, 8, 8, 2, [b"too few"]), "is damaged"),
        (png(0, 8, 8, 2, []), "is 0 x 8"),
        (png(20000, 20000, 8, 2, []), "is 20000 x 20000, and the limits are"),
        (png(70000, 1, 8, 2, []), "is 70000 x 1, and the limits are"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_usable_image(tool, content, message):
    assert f"misnamed.txt {message}" in tool.error(content)


def test_sizes_are_checked_before_decoding(tool):
    jpeg = bytearray(encoded(PICTURE, "JPEG"))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, 30000, 30000)
    bmp = bytearray(encoded(PICTURE, "BMP"))
    struct.pack_into("<ii", bmp, 18, 30000, -30000)
    gif = bytearray(encoded(PICTURE, "GIF"))
    struct.pack_into("<HH", gif, 6, 30000, 30000)
    for content in [jpeg, bmp, gif]:
        assert "is 30000 x 30000, and the limits are" in tool.error(content)


@pytest.mark.parametrize("kind", ["WebP", "AVIF", "TIFF", "PPM", "HEIC"])
def test_other_formats_are_named(tool, kind):
    # Pillow writes no HEIC, which starts with this box.
    content = b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" if kind == "HEIC" else encoded(PICTURE, kind)
    message = tool.error(content)
    assert f"the {kind} format" in message and "`magick misnamed.txt converted.png`" in message


@pytest.mark.parametrize("interpolation", ["bicubic", "bilinear"])
@pytest.mark.parametrize("mode", ["center", "squash", "border"])
def test_inputs_equal_timms(tool, mode, interpolation):
    from timm.data import create_transform

    random = np.random.default_rng(0)
    sizes = [(1, 1), (64, 64), (70, 65), (640, 480), (480, 640), (30, 900), (900, 30)]
    for width, height in sizes + random.integers(8, 300, (24, 2)).tolist():
        image = picture(width, height)
        size = [(64, 64), (64, 64), (48, 81)][random.integers(3)]
        crop = random.choice([0.875, 0.95, 1.0, 1.15])
        transform = create_transform(size, crop_pct=crop, crop_mode=mode, interpolation=interpolation)
        resized = [int(extent / crop) for extent in size]
        found = tool.run(encoded(image, "BMP"), *size, *resized, mode, interpolation)
        np.testing.assert_array_equal(
            np.frombuffer(found, np.float32).reshape(*size, 3),
            transform(image).permute(1, 2, 0),
            f"{width} x {height} to {size} at {crop}",
        )


def test_a_thin_image_is_not_enlarged_whole(tool):
    content = encoded(Image.new("RGB", (1, 65535), (255, 255, 255)), "PNG")
    found = np.frombuffer(tool.run(content, 512, 512, 512, 512, "center", "bicubic"), np.float32)
    np.testing.assert_allclose(found[::3], (1 - 0.485) / 0.229, rtol=1e-6)
