"""Pictures as a model's inputs, fitted to the input's layout, type and size."""

import functools
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from armnn_ep.ir.errors import InvalidInput
from armnn_ep.ir.graph import Array, DType
from armnn_ep.tools.inputs.media import Media, Sizes

if TYPE_CHECKING:
    from PIL.Image import Image

# Where the model leaves the size open. Detectors are trained at 640, and halve it five times.
LONGEST, MULTIPLE = 640, 32
NEARLY_WHITE = 240
_UNREAD = (".heic", ".heif", ".jxl", ".svg", ".dng")  # pictures that need more than Pillow
_MODES = {1: ("L", "grey"), 3: ("RGB", "RGB"), 4: ("RGBA", "RGBA")}


class Pictures(Media):
    noun = "picture"

    @staticmethod
    def reads(path: Path) -> bool:
        """By its ending, or else by its content."""
        from PIL import Image

        if path.suffix:
            return _formats().get(path.suffix.lower()) is not None or path.suffix.lower() in _UNREAD
        try:
            with Image.open(path, formats=sorted(set(_formats().values()))):
                return True
        except (OSError, ValueError, Image.DecompressionBombError):
            return False

    @staticmethod
    def suits(sizes: Sizes, dtype: DType | None) -> bool:
        return layout_of(sizes) is not None

    def fitted(self, name: str, sizes: Sizes, dtype: DType | None) -> Array:
        layout = layout_of(sizes)
        if not layout or dtype is None or not (dtype.kind == "f" or dtype.name.endswith("int8")):
            raise InvalidInput(
                f"the input {name!r} takes no picture, which needs floats or bytes with 1, 3 or 4 channels"
            )
        size = dict(zip(layout, sizes, strict=True))
        mode, colours = _MODES[size["C"] or 3]
        picture, changes = _read(self.paths[0], mode)
        width, height = _fitting_size(picture.size, size["W"], size["H"])
        pixels, values = _as_type(np.asarray(picture.resize((width, height))), dtype)
        batch = np.repeat(pixels.reshape(1, height, width, -1), size.get("N") or 1, axis=0)
        ordered = batch.transpose(["NHWC".index(axis) for axis in dict.fromkeys(layout + "N")])
        steps = [
            f"{picture.width}x{picture.height}"
            + f" resized to {width}x{height}" * (picture.size != (width, height)),
            *changes,
            colours,
            layout,
            f"{dtype} from {values}",
            *[f"repeated {len(batch)} times"] * (len(batch) > 1),
        ]
        self.tell(f"Pictures for {name!r}: {', '.join(steps)}.")
        return np.ascontiguousarray(ordered.reshape(ordered.shape[: len(layout)]))


@functools.cache
def _formats() -> dict[str, str]:
    """By ending. Pillow also recognises some files of data, whose pixels it cannot read."""
    from PIL import Image

    known, data = Image.registered_extensions().items(), ("BUFR", "GRIB", "HDF5", "MPEG", "WMF")
    return {ending: name for ending, name in known if name in Image.OPEN and name not in data}


def layout_of(sizes: Sizes) -> str | None:
    """Channels that the model fixes count before those that it leaves open."""
    layouts = {4: ("NCHW", "NHWC"), 3: ("CHW", "HWC")}.get(len(sizes), ())
    fixed = [each for each in layouts if sizes[each.index("C")] in _MODES]
    open_ = [each for each in layouts if sizes[each.index("C")] is None and len(sizes) == 4]
    return next(iter(fixed + open_), None)


def _read(path: Path, mode: str) -> tuple["Image", list[str]]:
    """The picture, and what was done to its values."""
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as file:
            picture = ImageOps.exif_transpose(file)  # Cameras save a portrait lying on its side.
            steps = []
            if picture.mode[0] in "IF":  # Converting would clip its values to 255.
                pixels, step = _as_bytes(np.asarray(picture))
                picture, steps = Image.fromarray(pixels), [step]
            picture = picture.convert("RGBA")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or error
        if path.suffix.lower() in _UNREAD and path.exists():
            cause = "Pillow does not read this format, so save it as JPEG or PNG"
        raise InvalidInput(f"cannot read the picture {path}: {cause}") from None
    if mode != "RGBA" and (pixels := np.asarray(picture))[..., 3].min() < 255:
        # As a viewer shows it, unless what is drawn would vanish against white.
        is_white = (pixels[pixels[..., 3] > 0, :3] >= NEARLY_WHITE).all()
        colour = "black" if is_white else "white"
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, colour), picture)
        steps.append(f"on {colour}")
    return picture.convert(mode), steps


def _as_bytes(values: Array) -> tuple[Array, str]:
    """Their range is the least of the usual ones that holds them, or else their own."""
    finite = values[np.isfinite(values)].astype(float)
    least, most = finite.min(initial=0), finite.max(initial=0)
    top = next((each for each in (1, 255, 65535) if least == 0 and most <= each), most)
    scaled = np.nan_to_num((values - least) / (top - least) * 255).clip(0, 255)
    return scaled.round().astype(np.uint8), f"read as {least:g} to {top:g}"


def _fitting_size(own: tuple[int, int], width: int | None, height: int | None) -> tuple[int, int]:
    scale = width / own[0] if width else height / own[1] if height else min(1, LONGEST / max(own))
    across, down = (max(1, round(side * scale / MULTIPLE)) * MULTIPLE for side in own)
    return width or across, height or down


def _as_type(pixels: Array, dtype: DType) -> tuple[Array, str]:
    if dtype.kind == "f":
        return (pixels / np.float32(255)).astype(dtype), "0 to 1"
    lowest = np.iinfo(dtype).min
    return (pixels.astype(np.int16) + lowest).astype(dtype), f"{lowest} to {lowest + 255}"
