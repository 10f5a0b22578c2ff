"""Steps on images: windows, resampling and boxes."""

import numpy as np

from tests.random_graphs import (
    FLOAT,
    fixed,
)
from tests.random_steps.drawing import step, window


@step(5)
def convolve(g):
    x = g.pick(ranks=(3, 4, 5), filled=True)
    attributes, channels = window(g, x), x.dims[1][0]
    groups = g.random.choice([1, 1, channels, 2 - channels % 2])
    features, kernel = groups * g.random.choice([1, 1, 2, 5, 8]), attributes["kernel_shape"]
    transposed = g.random.random() < 0.25
    shape = [channels, features // groups] if transposed else [features, channels // groups]
    w, bias = (g.operand(fixed(*sizes)) for sizes in (shape + kernel, [features]))
    g.node(
        "ConvTranspose" if transposed else "Conv",
        x,
        w,
        g.random.choice([bias, None]),
        group=groups,
        **attributes,
    )


@step(3)
def pool(g):
    x, way = g.pick(ranks=(3, 4), filled=True), g.random.randrange(4)
    if way == 0:
        g.node("MaxPool", x, **window(g, x), ceil_mode=g.random.randrange(2))
    elif way == 1:
        g.node(
            "AveragePool", x, **window(g, x), count_include_pad=g.random.randrange(2), exact=False
        )
    elif way == 2:
        g.node("GlobalAveragePool", x, exact=False)
    else:
        scales = g.constant([1, 1, *g.random.choices([0.5, 1, 2, 4], k=x.rank - 2)], FLOAT)
        mode = g.random.choice(["half_pixel", "asymmetric"])
        g.node(
            "Resize",
            x,
            None,
            scales,
            mode=g.random.choice(["nearest", "linear"]),
            coordinate_transformation_mode=mode,
            exact=False,
        )


@step(3)
def rearrange(g):
    x, way = g.some(4), g.random.randrange(7)
    if way == 0:
        x = g.node("Tile", x, g.constant([1, 4, 1, 1]))
        g.node("DepthToSpace", x, blocksize=2, mode=g.random.choice(["DCR", "CRD"]))
    elif way == 1:
        g.node("SpaceToDepth", g.node("Tile", x, g.constant([1, 1, 2, 2])), blocksize=2)
    elif way == 2:
        g.node("LpPool", x, **window(g, x), p=g.random.choice([1, 2, 3]), exact=False)
    elif way == 3:
        g.node(g.random.choice(["GlobalLpPool", "GlobalMaxPool"]), x, exact=False)
    elif way == 4:
        tiling = {"kernel_shape": [2, 2], "strides": [2, 2]}
        x = g.node("Tile", x, g.constant([1, 1, 2, 2]))
        g.node("MaxPool", x, outputs=2, **tiling)
        g.node("MaxUnpool", *g.values[-2:], **tiling)
    elif way == 5 or g.opset == 9:
        g.node(
            "Upsample",
            x,
            g.constant([1, 1, 2, 3], FLOAT),
            mode=g.random.choice(["nearest", "linear"]),
            exact=False,
        )
    else:
        image, block = (
            [g.random.randint(3, 6) for _ in "hw"],
            [g.random.randint(1, 3) for _ in "hw"],
        )
        columns = g.operand(
            [g.dim(), *fixed(2 * np.prod(block), np.prod(np.subtract(image, block) + 1))]
        )
        g.node("Col2Im", columns, g.constant(image), g.constant(block))


@step(2)
def sample(g):
    x, way = g.some(4), g.random.randrange(3)
    if way == 0:
        g.node(
            "GridSample", x, g.input([x.dims[0], g.dim(), g.dim(), *fixed(2)]),
            mode=g.random.choice(["linear", "nearest", "cubic"]), align_corners=g.random.randrange(2),
            padding_mode=g.random.choice(["zeros", "border", "reflection"]), exact=False,
        )  # fmt: skip
    elif way == 1:
        theta = g.operand([x.dims[0], *fixed(2, 3)])
        size = g.node("Shape", g.node("Tile", x, g.constant([1, 1, 2, 2])))
        g.node("AffineGrid", theta, size, align_corners=g.random.randrange(2), exact=False)
    else:
        w, offsets = (
            g.operand([*fixed(3), x.dims[1], *fixed(3, 1)]),
            g.input([x.dims[0], *fixed(6), *x.dims[2:]]),
        )
        mask = g.random.choice([None, g.input([x.dims[0], *fixed(3), *x.dims[2:]])])
        g.node("DeformConv", x, w, offsets, None, mask, pads=[1, 0, 1, 0], exact=False)


@step(2)
def regions(g):
    count, way = g.dim(), g.random.randrange(3)

    def boxes(shape, _):
        corner = g.numbers.integers(0, 12, (*shape[:-1], 2)) / 2
        return np.concatenate([corner, corner + g.numbers.integers(1, 9, corner.shape)], -1).astype(
            FLOAT
        )

    if way == 0:
        x = g.some(4)
        g.node(
            "RoiAlign", x, g.input([count, *fixed(4)], make=boxes), g.positions([count], x.dims[0]),
            output_height=2, output_width=4, sampling_ratio=g.random.choice([1, 2]),
            mode=g.random.choice(["avg", "max"]), exact=False,
        )  # fmt: skip
    elif way == 1:
        rois = g.input([count, *fixed(5)], make=lambda *at: np.pad(boxes(*at), [(0, 0), (1, 0)]))
        g.node("MaxRoiPool", g.some(4), rois, pooled_shape=[2, 4], spatial_scale=0.5)
    else:
        scores = g.some(3)
        g.node(
            "NonMaxSuppression", g.input([scores.dims[0], scores.dims[2], *fixed(4)], make=boxes), scores,
            g.constant([g.random.randint(1, 6)]), g.constant([0.2137], FLOAT), g.constant([-0.6], FLOAT),
        )  # fmt: skip
