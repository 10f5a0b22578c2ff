"""Pictures as `--inputs`."""

import numpy as np
import onnx
import pytest
from PIL import Image

from armnn_ep.ir.errors import InvalidInput
from armnn_ep.kernels.writing import syntax
from armnn_ep.tools.inputs.files import read_inputs
from armnn_ep.tools.inputs.media import each_sample
from armnn_ep.tools.inputs.pictures import Pictures
from tests.cli.test_cli import as_json, command, one_line
from tests.support import model

ORANGE = (255, 102, 0)


def fitted(path, *sizes, dtype="uint8"):
    return Pictures((path,)).fitted("x", sizes, np.dtype(dtype))


def saved(folder, signature, body="y = Sin(x)"):
    onnx.save(model(f"{signature} {{ {body} }}"), folder / "m.onnx")
    return folder / "m.onnx"


@pytest.fixture
def orange(tmp_path):
    Image.new("RGB", (1300, 700), ORANGE).save(tmp_path / "orange.png")
    return tmp_path / "orange.png"


@pytest.mark.parametrize(
    ("sizes", "dtype", "shape", "axis", "pixel"),
    [
        ((1, 3, 8, 6), "float32", (1, 3, 8, 6), 1, (1, 0.4, 0)),
        ((2, 8, 6, 3), "uint8", (2, 8, 6, 3), 3, ORANGE),
        ((None, None, None, 3), "int8", (1, 352, 640, 3), 3, (127, -26, -128)),
        ((None, None, None, None), "float16", (1, 3, 352, 640), 1, (1, 0.4, 0)),
        ((None, 3, 48, None), "uint8", (1, 3, 48, 96), 1, ORANGE),
        ((1, 1, 5, 7), "uint8", (1, 1, 5, 7), 1, (136,)),
        ((3, 5, 7), "uint8", (3, 5, 7), 0, ORANGE),
        ((5, 7, 4), "uint8", (5, 7, 4), 2, (*ORANGE, 255)),
    ],
)
def test_layouts_types_and_sizes(sizes, dtype, shape, axis, pixel, orange):
    array = fitted(orange, *sizes, dtype=dtype)
    assert (array.shape, array.dtype) == (shape, dtype)
    assert (np.moveaxis(array, axis, -1) == np.array(pixel, dtype)).all()


@pytest.mark.parametrize(
    ("mode", "suffix"), [("P", "gif"), ("RGBA", "webp"), ("CMYK", "JPG"), ("RGB", "bmp")]
)
def test_formats_and_modes(mode, suffix, tmp_path):
    Image.new("RGB", (9, 9), ORANGE).convert(mode).save(path := tmp_path / f"a.{suffix}")
    np.testing.assert_allclose(fitted(path, 2, 2, 3)[0, 0], ORANGE, atol=3)


def test_sixteen_bits_are_scaled(tmp_path):
    Image.fromarray(np.full((4, 4), 0x8000, np.uint16)).save(tmp_path / "a.png")
    assert (fitted(tmp_path / "a.png", 2, 2, 3) == 128).all()


def test_a_portrait_from_a_camera_stands_up(tmp_path):
    (exif := Image.Exif())[0x0112] = 6
    Image.new("RGB", (128, 64)).save(tmp_path / "a.jpg", exif=exif)
    assert fitted(tmp_path / "a.jpg", 3, None, None).shape == (3, 128, 64)


@pytest.fixture
def album(tmp_path):
    (folder := tmp_path / "my album/day 2").mkdir(parents=True)
    for name, level in [("../a.png", 0), ("../b.png", 0), ("c.png", 200)]:
        Image.fromarray(np.tri(30, 40, dtype=np.uint8) * level).save(folder / name)
    for stray in ("._c.png", "notes.txt"):
        (folder / stray).write_text("no picture")
    return folder.parent


@pytest.mark.parametrize("verb", [["check"], ["bench", "--seconds", 0.001]])
def test_every_picture_of_a_folder_is_checked(verb, album, tmp_path, monkeypatch):
    path = saved(tmp_path, "(float[1] scale, float[N,3,H,W] x) => (float[N,3,H,W] y)")
    result = command(*verb, path, "-i", album, "--dim", "H=8", "--dim", "W=4")
    assert "over 3 files" in result.stdout
    told = "Pictures for 'x': 40x30 resized to 4x8, RGB, NCHW, float32 from 0 to 1."
    assert result.stderr.count(told) == 1

    monkeypatch.setitem(syntax._FLOATS, "sin", "tan({0})")  # It is right for black.
    report = as_json(*verb, path, "-i", album, code=1)
    assert report.get("check", report)["failed_pictures"] == [str(album / "day 2/c.png")]


def test_pictures_for_two_inputs_go_in_step(album, orange, tmp_path):
    signature = "(float[1,3,4,4] left, float[1,3,4,4] right) => (float[1,3,4,4] y)"
    path = saved(tmp_path, signature, "y = Sub(left, right)")
    left = ["check", path, "-i", f"left={album}", "-i", f"right={orange}"]
    assert as_json(*left)["samples"] == 3
    assert "same number of files" in one_line(*left, "-i", f"right={orange}")


def test_unusable_pictures_get_one_line(orange, tmp_path):
    path = saved(tmp_path, "(float[1,3,4,4] x) => (float[1,3,4,4] y)")
    (tmp_path / "cut.png").write_bytes(orange.read_bytes()[:200])
    assert "cannot read the picture" in one_line("check", path, "-i", tmp_path / "cut.png")
    assert "No such file" in one_line("check", path, "-i", tmp_path / "absent.jpg")
    assert "has no input 'z'" in one_line("check", path, "-i", f"z={orange}")
    path = saved(tmp_path, "(float[N,8] x) => (float[N,8] y)")
    assert "a picture's shape" in one_line("check", path, "-i", orange)
    assert "takes no picture" in one_line("check", path, "-i", f"x={orange}")


def read(path):
    samples = each_sample(read_inputs([str(path)], lambda _: None))
    return [each[Pictures].fitted("x", (1, 3, 32, 32), np.dtype("f4")) for _, each in samples]


RAMP = np.add.outer(np.arange(32), np.arange(32)).astype(np.uint8) * 4


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("float.tif", RAMP.astype("f4") / 255),
        ("wide_float.tif", RAMP.astype("f4")),
        ("int32.tif", RAMP.astype("i4")),
        ("deep.tif", RAMP.astype("u2") * 257),
        ("download", RAMP),
    ],
)
def test_any_depth_and_no_ending_give_the_same_picture(name, pixels, tmp_path):
    Image.fromarray(pixels).save(tmp_path / name, format="TIFF")
    np.testing.assert_allclose(read(tmp_path / name)[0][0, 0], RAMP / 255, atol=1e-6)


@pytest.mark.parametrize("ink", [0, 255])
@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_ink_on_a_transparent_ground_stays_visible(ink, mode, tmp_path):
    pixels = np.full((32, 32, 4), ink, np.uint8)
    pixels[..., 3] = 255 * (RAMP > 100)
    Image.fromarray(pixels).convert(mode).save(tmp_path / "ink.png")
    expected = np.where(RAMP > 100, ink, 255 - ink) / 255
    np.testing.assert_allclose(read(tmp_path / "ink.png")[0][0, 0], expected)


def test_a_folder_follows_links_and_skips_data(tmp_path):
    for name in ("given", "cats"):
        (tmp_path / name).mkdir()
        Image.fromarray(RAMP).save(tmp_path / name / "a.png")
    (tmp_path / "given/labels.h5").write_bytes(b"\x89HDF\r\n\x1a\n" + bytes(99))
    (tmp_path / "given/cats").symlink_to("../cats")
    (tmp_path / "cats/loop").symlink_to("../given")
    assert len(read(tmp_path / "given")) == 2
    (tmp_path / "given/IMG_1.HEIC").write_bytes(bytes(99))
    with pytest.raises(InvalidInput, match="save it as JPEG or PNG"):
        read(tmp_path / "given")
