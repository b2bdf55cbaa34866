"""Two-dimensional convolution, as one matrix product over the image's patches, channels last."""

from typing import Any

from rlctl.engine._lowering._driver import lowers
from rlctl.engine._lowering._products import product
from rlctl.engine._lowering._reductions import reduce
from rlctl.engine._program import Value, require

_CHANNELS_LAST, _CHANNELS_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)
# Patches repeat the image's pixels. Once they outgrow the cache, torch's direct method wins.
_MOST_PATCH_ITEMS = 2**20


class _Geometry:
    """The sizes of one convolution, and the views that make it a matrix product."""

    def __init__(self, x: Value, weight: Value, options: tuple[Any, ...]) -> None:
        stride, padding, dilation, transposed, _output_padding, groups = options
        require(len(x.shape) == 4 and not transposed and groups == 1)
        self.stride, self.padding, self.dilation = (
            (pair[0], pair[-1]) for pair in (stride, padding, dilation)
        )
        self.batch, self.channels, *self.size = x.shape
        self.kernel = weight.shape[2:]
        self.padded = [self.size[d] + 2 * self.padding[d] for d in (0, 1)]
        self.places = [
            (self.padded[d] - self.dilation[d] * (self.kernel[d] - 1) - 1) // self.stride[d] + 1
            for d in (0, 1)
        ]
        self.rows = self.batch * self.places[0] * self.places[1]
        self.columns = self.kernel[0] * self.kernel[1] * self.channels
        require(self.rows * self.columns <= _MOST_PATCH_ITEMS)

    def blank(self, like: Value) -> Value:
        return like.program.full((self.batch, *self.padded, self.channels), 0, like.dtype)

    def interior(self, padded: Value) -> Value:
        rows = padded.slice(1, self.padding[0], self.size[0])
        return rows.slice(2, self.padding[1], self.size[1])

    def windows(self, padded: Value) -> Value:
        """A view by image, place, position in the kernel and channel."""
        image, row, column, channel = padded.strides
        steps = [row * self.stride[0], column * self.stride[1]]
        steps += [row * self.dilation[0], column * self.dilation[1]]
        shape = (self.batch, *self.places, *self.kernel, self.channels)
        return padded.strided(shape, (image, *steps, channel))

    def patches(self, x: Value) -> Value:
        image = x.permute(_CHANNELS_LAST)
        if any(self.padding):
            padded = self.blank(x)
            self.interior(padded).assign(image)
        else:
            padded = image.contiguous()
        return self.windows(padded).reshape(self.rows, self.columns)

    def filters(self, weight: Value) -> Value:
        return weight.permute(_CHANNELS_LAST).reshape(weight.shape[0], self.columns)


@lowers("convolution")
def convolution(x: Value, weight: Value, bias: Value | None, *options: Any) -> Value:
    geometry = _Geometry(x, weight, options)
    out = product(geometry.patches(x), geometry.filters(weight).transposed, bias)
    return out.reshape(geometry.batch, *geometry.places, weight.shape[0]).permute(_CHANNELS_FIRST)


@lowers("convolution_backward")
def convolution_backward(
    gradient: Value, x: Value, weight: Value, bias_shape: Any, *options: Any
) -> tuple[Value, Value, Value]:
    """Computes all three gradients. The steps of one that is not wanted are dropped as dead."""
    geometry = _Geometry(x, weight, options[:-1])  # the last says which are wanted
    filter_count = weight.shape[0]
    rows = gradient.permute(_CHANNELS_LAST).reshape(geometry.rows, filter_count)

    padded = geometry.blank(x)
    windows = geometry.windows(padded)
    by_patch = product(rows, geometry.filters(weight)).reshape(*windows.shape)
    for i in range(geometry.kernel[0]):
        for j in range(geometry.kernel[1]):
            target, part = (v.select(3, i).select(3, j) for v in (windows, by_patch))
            x.program.emit("add", [target, target, part], False)

    by_filter = product(geometry.patches(x).transposed, rows).transposed
    by_filter = by_filter.reshape(filter_count, *geometry.kernel, geometry.channels)
    return (
        geometry.interior(padded).permute(_CHANNELS_FIRST),
        by_filter.permute(_CHANNELS_FIRST),
        reduce("sum", rows, 0),
    )
