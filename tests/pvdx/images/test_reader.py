import contextlib
import gc
import io
import struct
import sys
import zlib

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL.ExifTags import GPS, IFD, Base

from pvdx.images import UnreadableImageError, decode_image, exif
from pvdx.images.depth import to_8_bits

GREY = np.add.outer(np.arange(40) * 2, np.arange(60) * 3).clip(0, 255).astype(np.uint8)
COLOUR = np.dstack([GREY, GREY // 2, 255 - GREY])
DEGREES = (20 + GREY / 8).astype(np.float32)


def saved(pixels, kind="PNG", mode=None, **options):
    picture, file = PIL.Image.fromarray(pixels), io.BytesIO()
    (picture.convert(mode) if mode else picture).save(file, kind, **options)
    return file.getvalue()


def tiff(values, **options):
    tifffile.imwrite(file := io.BytesIO(), values, **options)
    return file.getvalue()


def by_opencv(suffix, values):
    return cv2.imencode(suffix, values[..., ::-1] if values.ndim == 3 else values)[1].tobytes()


def oriented(orientation):
    tags = PIL.Image.Exif()
    tags[Base.Orientation] = orientation
    return tags


def deep(pixels, factor):
    return pixels.astype(np.uint16) * factor


LOSSLESS = {
    "grey png": (saved(GREY), GREY),
    "grey as rgb": (saved(GREY, mode="RGB"), GREY),
    "grey with alpha": (saved(GREY, mode="LA"), GREY),
    "palette": (saved(GREY, mode="P"), GREY),
    "rgba": (saved(COLOUR, mode="RGBA"), COLOUR),
    "bmp": (saved(COLOUR, "BMP"), COLOUR),
    "webp": (saved(COLOUR, "WEBP", lossless=True), COLOUR),
    "lzw tiff": (saved(COLOUR, "TIFF", compression="tiff_lzw"), COLOUR),
    "16-bit png": (saved(deep(GREY, 257)), GREY),
    "12 bits in 16": (saved(deep(GREY, 16)), GREY),
    "dim 16-bit colour png": (by_opencv(".png", deep(COLOUR, 4)), COLOUR),
    "16-bit lzw tiff": (by_opencv(".tif", deep(GREY, 64)), GREY),
    "big-endian tiff": (tiff(deep(GREY, 257), byteorder=">"), GREY),
    "16-bit colour tiff": (tiff(deep(COLOUR, 257)), COLOUR),
    "float tiff": (tiff(GREY.astype(np.float32) / 255), GREY),
    "double tiff": (tiff(GREY * 300.0), GREY),
}


@pytest.mark.parametrize("name", LOSSLESS)
def test_every_lossless_form_gives_the_same_pixels(name):
    data, expected = LOSSLESS[name]
    image = decode_image(data, name)

    assert image.pixels.dtype == np.uint8
    assert image.temperatures is None
    is_stretched = name in ("float tiff", "double tiff")
    np.testing.assert_allclose(image.pixels, expected.astype(int), atol=4 if is_stretched else 1)


def test_an_mpo_gives_its_first_picture():
    data = saved(COLOUR, "MPO", save_all=True, append_images=[PIL.Image.new("RGB", (8, 8))])
    assert np.abs(decode_image(data, "dji.jpg").pixels - COLOUR.astype(int)).mean() < 3


def test_a_faint_signal_on_a_pedestal_keeps_its_contrast_despite_a_hot_pixel():
    counts = deep(GREY, 1) + 29_000
    counts[0, 0] = 65_535
    pixels = decode_image(saved(counts), "dim.png").pixels
    assert np.abs(pixels - GREY.astype(int))[1:].max() <= 5


@pytest.mark.parametrize("orientation", exif.ORIENTATIONS)
@pytest.mark.parametrize("kind", ["PNG", "TIFF", "deep TIFF"])
def test_images_and_points_turn_upright_as_pillow_turns_them(kind, orientation):
    with PIL.Image.open(io.BytesIO(saved(GREY, exif=oriented(orientation)))) as picture:
        expected = np.asarray(PIL.ImageOps.exif_transpose(picture))
    tag = [(274, "H", 1, orientation)]
    data = {
        "PNG": saved(GREY, exif=oriented(orientation)),
        "TIFF": tiff(GREY, extratags=tag),
        "deep TIFF": tiff(deep(GREY, 257), extratags=tag),
    }[kind]

    image = decode_image(data, kind)

    np.testing.assert_array_equal(image.pixels, expected)
    [point] = exif.upright_points(np.array([[10.5 / 60, 4.5 / 40]]), image.orientation)
    x, y = (point * expected.shape[::-1]).astype(int)
    assert expected[y, x] == GREY[4, 10]


@pytest.mark.parametrize(("pixels", "kind"), [(COLOUR, "JPEG"), (DEGREES, "TIFF")])
def test_time_and_place_come_from_exif(pixels, kind):
    tags = PIL.Image.Exif()
    tags[Base.DateTime] = "2024:06:01 12:30:00"
    tags[IFD.GPSInfo] = {
        GPS.GPSLatitude: (33, 30, 0),
        GPS.GPSLatitudeRef: "S",
        GPS.GPSLongitude: (70, 15, 36),
        GPS.GPSLongitudeRef: "W",
    }
    image = decode_image(saved(pixels, kind, exif=tags.tobytes()), "drone")
    assert (image.time, image.gps) == ("2024-06-01T12:30:00", pytest.approx((-33.5, -70.26)))


FAHRENHEIT = DEGREES * 1.8 + 32


def matrix(delimiter, mark=".", before="", numbered=False, degrees=DEGREES):
    rows = [[f"{value:.3f}".replace(".", mark) for value in row] for row in degrees]
    if numbered:
        rows = [["", *map(str, range(1, 61))]] + [[str(n), *row] for n, row in enumerate(rows, 1)]
    return (before + "\r\n".join(map(delimiter.join, rows))).encode()


@pytest.mark.parametrize(
    "data",
    [
        tiff(DEGREES),
        matrix("\t"),
        matrix(" "),
        matrix(",", before="File:,IR_12.jpg\r\nEmissivity:,0.95\r\n\r\nFrame 1,").replace(
            b"\r\n2", b"\r\n,2"
        ),
        matrix(";", ",", before="Temperatures in C\r\n"),
        matrix(",", numbered=True),
        matrix(",", before="Unit:,°F\r\nAir:,21 °C\r\n", degrees=FAHRENHEIT),
        matrix(";", before="Reflected temp.;68 F\r\nNETD;0.05 K\r\n", degrees=FAHRENHEIT),
        matrix(",", degrees=FAHRENHEIT) + b"\r\nAll values in degrees Fahrenheit",
        matrix("°F;", degrees=FAHRENHEIT).replace(b"\r", "°F\r".encode()),
        matrix(",", before="Temperature [K]\r\n", degrees=DEGREES + 273.15),
        matrix("\t", degrees=DEGREES + 273.15),
        tiff(DEGREES + 273.15),
        tiff(FAHRENHEIT, description="unit=degF"),
        tiff(DEGREES, photometric="miniswhite"),
    ],
    ids=range(15),
)
def test_temperatures_are_kept_as_degrees(data):
    image = decode_image(data, "ir")
    np.testing.assert_allclose(image.temperatures, DEGREES, atol=1e-3)
    assert (np.ptp(image.pixels), image.doubts) == (255, ())


def test_temperatures_that_may_be_fahrenheit_are_not_taken_for_celsius():
    warm = DEGREES - np.median(DEGREES) + 86
    with pytest.raises(UnreadableImageError, match=r"about 86 may be Fahrenheit\. Add a first"):
        decode_image(matrix(",", degrees=warm), "ir.csv")
    assert "may be Fahrenheit" in decode_image(tiff(warm), "ir.tif").doubts[0]
    stated = decode_image(matrix(",", before="Unit: C\n", degrees=warm), "ir.csv")
    assert np.median(stated.temperatures) == pytest.approx(86, abs=0.01)


def test_of_several_frames_the_first_is_read_and_the_rest_are_noted():
    frames = [matrix(",", before=f"\nFrame {n}\n", degrees=DEGREES + n) for n in range(3)]
    image = decode_image(b"".join(frames), "ir.csv")
    np.testing.assert_allclose(image.temperatures, DEGREES, atol=1e-3)
    assert "has 3 frames" in image.doubts[0]


def paged(*pages, **options):
    with tifffile.TiffWriter(file := io.BytesIO(), **options) as writer:
        for pixels, tags in pages:
            writer.write(pixels, **tags)
    return file.getvalue()


@pytest.mark.parametrize("pixels", [GREY, deep(GREY, 257)], ids=["8 bits", "16 bits"])
@pytest.mark.parametrize("options", [{}, {"bigtiff": True}, {"byteorder": ">"}], ids=range(3))
def test_a_tiffs_own_page_is_found_and_others_are_noted(pixels, options):
    preview = GREY[::4, ::4]
    files = [
        paged((preview, {"subfiletype": 1}), (pixels, {}), **options),
        paged((preview, {}), (pixels, {}), (preview, {}), **options),
        paged((preview, {"subfiletype": 1, "subifds": 1}), (pixels, {}), **options),
        paged((~pixels, {"photometric": "miniswhite"}), **options),
        paged((pixels, {}), (~pixels, {}), **options),
    ]
    images = [decode_image(data, "el.tif") for data in files]
    for image in images:
        np.testing.assert_array_equal(image.pixels, GREY)
    assert [len(image.doubts) for image in images] == [0, 0, 0, 0, 1]


def flir_jpeg(counts, emissivity, picture=None):
    """With these constants, a black body at T gives 1000 + 1.6e6 / (exp(1400 / T) - 1) counts."""
    camera = bytearray(0x310)
    struct.pack_into("<H", camera, 0, 2)
    struct.pack_into("<8f", camera, 0x20, emissivity, 0, 273.15, 293.15, 293.15, 1, 0, 0.5)
    struct.pack_into("<3f", camera, 0x58, 16_000, 1400, 1)
    struct.pack_into("<5f", camera, 0x70, 0.006569, 0.01262, -0.002276, -0.00667, 1.9)
    struct.pack_into("<if", camera, 0x308, -1000, 0.01)
    raw = struct.pack("<3H26x", 2, 60, 40) + counts
    index = struct.pack(">H10xII12x", 1, 128, len(raw))
    index += struct.pack(">H10xII12x", 0x20, 128 + len(raw), len(camera))
    segment = (
        b"FLIR\0\1\0\0" + struct.pack(">4s16xIII32x", b"FFF", 100, 64, 2) + index + raw + camera
    )
    jpeg = saved(np.zeros((80, 120, 3), np.uint8) if picture is None else picture, "JPEG")
    return jpeg[:2] + b"\xff\xe1" + struct.pack(">H", len(segment) + 2) + segment + jpeg[2:]


def flir_counts(emissivity, truth=DEGREES):
    def radiance(degrees):
        return 1000 + 1.6e6 / (np.exp(1400 / (degrees + 273.15)) - 1)

    seen = emissivity * radiance(truth.astype(float)) + (1 - emissivity) * radiance(0)
    return np.rint(seen).astype(np.uint16)


@pytest.mark.parametrize(
    "stored",
    [np.ndarray.tobytes, saved, lambda counts: saved(counts.byteswap())],
    ids=["raw", "png", "swapped png"],
)
def test_a_flir_jpeg_gives_degrees_at_the_size_of_its_picture(stored):
    image = decode_image(flir_jpeg(stored(flir_counts(0.85)), 0.85), "flir.jpg")

    assert image.pixels.shape == image.temperatures.shape == (80, 120)
    np.testing.assert_allclose(image.temperatures[::2, ::2], DEGREES, atol=0.01)


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("palette", [cv2.COLORMAP_INFERNO, cv2.COLORMAP_JET])
def test_a_flir_camera_may_be_held_any_way_up(turns, palette):
    seen = np.where(np.add.outer(range(40), range(60)) // 12 == 2, 70, 20 + DEGREES / 5)
    held = np.rot90(seen, turns)
    picture = cv2.applyColorMap(to_8_bits(held), palette)
    image = decode_image(flir_jpeg(flir_counts(1, seen).tobytes(), 1, picture), "flir.jpg")
    np.testing.assert_allclose(image.temperatures, held, atol=0.01)


def png_claiming(width, height):
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    return saved(GREY)[:12] + header + struct.pack(">I", zlib.crc32(header)) + saved(GREY)[33:]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"<html>Not found</html>", "not a PNG"),
        (b"V,I\n" + b"0.5,8.1\n" * 50, "not a PNG"),
        (matrix(",")[:-100], "not a PNG"),
        (saved(COLOUR, "JPEG", quality=100)[:-300], "cut short"),
        (saved(COLOUR)[:-60], "cut short"),
        (tiff(deep(GREY, 257))[:-900], "cut short"),
        (tiff(np.full((4, 4), np.nan, np.float32)), "no finite value"),
        (png_claiming(15_000, 15_000), "limit of 160,000,000 pixels"),
        (png_claiming(90_000, 90_000), "limit of 160,000,000 pixels"),
    ],
    ids=range(10),
)
def test_unusable_files_are_refused_with_the_cause(data, cause):
    with pytest.raises(UnreadableImageError, match=f"^bad.png: .*{cause}"):
        decode_image(data, "bad.png")


SEEDS = [data for data, _ in LOSSLESS.values()]
SEEDS += [flir_jpeg(flir_counts(1).tobytes(), 1), matrix(",")[:9000], tiff(DEGREES)]


@settings(max_examples=200, deadline=None, derandomize=True)
@given(
    st.sampled_from(range(len(SEEDS))),
    st.dictionaries(st.integers(0, 250), st.integers(0, 255), max_size=4),
)
def test_a_damaged_file_gives_pixels_or_a_message(seed, changes):
    data = bytearray(SEEDS[seed])
    for place, byte in changes.items():
        data[place % len(data)] = byte
    with contextlib.suppress(UnreadableImageError):
        pixels = decode_image(bytes(data), "fuzzed", max_pixels=100_000).pixels
        assert pixels.dtype == np.uint8
        assert pixels.shape[2:] in ((), (3,))


@pytest.mark.parametrize("kind", ["TIFF", "PNG", "JPEG"])
def test_a_decoded_file_is_let_go_without_waiting_for_the_garbage_collector(kind):
    file = io.BytesIO()
    PIL.Image.new("L", (64, 64), 99).save(file, kind)
    data = bytes(bytearray(file.getvalue()))
    gc.disable()
    try:
        before = sys.getrefcount(data)
        decode_image(data, "a")
        assert sys.getrefcount(data) == before
    finally:
        gc.enable()
