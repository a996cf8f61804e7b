"""Matrix products in 8-bit integers, which an x86 CPU does twice as fast as in float.

A few channels of a transformer's activations are far larger than the rest, and plain rounding would erase the rest.
So each input is centred, its scale is shared with the weights (SmoothQuant, Xiao et al., 2023), and blocks of its
channels are rotated (QuaRot, Ashkboos et al., 2024). The weights undo all three, so only the rounding is inexact.
"""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from PIL import Image
from scipy.linalg import hadamard
from skimage.data import astronaut
from torch import nn

CALIBRATION_QUESTIONS = [
    f"{question} Answer yes or no."
    for question in (
        "Is there a person in this image whose hair can be seen?",
        "Is an address written in this image?",
        "Does this image show any kind of document, such as a letter?",
        "Does this image show someone at work, for example in a uniform?",
        "Is a dog partly visible?",
        "Was this photo taken indoors?",
    )
]
_BLOCK = 16
_ROTATION = torch.tensor(hadamard(_BLOCK) / _BLOCK**0.5, dtype=torch.float32)
# Without VNNI, a CPU adds two products in 16 bits. Weights of 7 bits cannot overflow that.
_WEIGHT_LEVELS, _INPUT_LEVELS, _ZERO = 63, 127, 128
_WHOLE_NUMBERS = 2**23
"""A float of this size has no fraction, so adding it rounds, and leaves the result in the lowest byte."""
_IN_THE_CACHE = 200_000
"""Rounding takes six passes, which so many values make without a trip to memory."""


def calibration_picture() -> Image.Image:
    """NASA's portrait of an astronaut, which scikit-image carries."""
    return Image.fromarray(astronaut())


def _rotated(rows: torch.Tensor) -> torch.Tensor:
    return (rows.reshape(-1, _BLOCK) @ _ROTATION).view(rows.shape)


@dataclass
class _Input:
    """What the layers that share an input, such as a block's queries, keys and values, are usually given."""

    layers: list[nn.Linear]
    tokens: int = 0
    total: torch.Tensor = field(default_factory=lambda: torch.zeros(()))
    squares: torch.Tensor = field(default_factory=lambda: torch.zeros(()))

    def add(self, values: torch.Tensor) -> None:
        rows = values.flatten(0, -2).float()
        # A token that attention sinks into is hundreds of times as long as the others.
        lengths = rows.norm(dim=1, keepdim=True).clamp(min=1e-12)
        rows = rows * (2 * lengths.median() / lengths).clamp(max=1)
        self.tokens += len(rows)
        self.total = self.total + rows.sum(dim=0)
        self.squares = self.squares + rows.square().sum(dim=0)


class _Rounder:
    """Turns an input into bytes and a scale for each token, once for all the layers that take it."""

    def __init__(self, usual: _Input) -> None:
        self.centre = usual.total / usual.tokens
        spread = (usual.squares / usual.tokens - self.centre.square()).clamp(min=1e-12).sqrt()
        weights = torch.cat([layer.weight for layer in usual.layers]).float().square().mean(dim=0).sqrt()
        # A channel that was quiet on one picture can be loud on the next, so none is amplified for that.
        self.gain = (weights.clamp(min=1e-6) / spread.clamp(min=spread.mean())).sqrt()
        self._shift = -self.centre * self.gain
        self._takers = len(usual.layers)
        self._threads = threading.local()

    def __call__(self, values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        last = self._threads
        if getattr(last, "values", None) is not values:
            last.values, last.rounded, last.takers = values, self._round(values), self._takers
        rounded: tuple[torch.Tensor, torch.Tensor] = last.rounded
        last.takers -= 1
        if not last.takers:
            last.values = last.rounded = None
        return rounded

    def _round(self, values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        values = values.flatten(0, -2)
        integers, steps = torch.empty(values.shape, dtype=torch.uint8), torch.empty(len(values), 1)
        size = max(1, _IN_THE_CACHE // values.shape[1])
        for given, rounded, step in zip(values.split(size), integers.split(size), steps.split(size), strict=True):
            rows = _rotated(torch.addcmul(self._shift, given, self.gain))
            torch.maximum(rows.amax(dim=1, keepdim=True), -rows.amin(dim=1, keepdim=True), out=step)
            step.clamp_(min=1e-12).div_(_INPUT_LEVELS)
            rounded.copy_(rows.mul_(1 / step).add_(_ZERO + _WHOLE_NUMBERS).view(torch.int32))
        return integers, steps


class _Int8Linear(nn.Module):
    def __init__(self, layer: nn.Linear, rounder: _Rounder) -> None:
        super().__init__()
        weight = layer.weight.float()
        self._rounder = rounder
        self._bias = weight @ rounder.centre + (0 if layer.bias is None else layer.bias)
        weight = _rotated(weight / rounder.gain)
        self._steps = weight.abs().amax(dim=1).clamp(min=1e-12) / _WEIGHT_LEVELS
        integers = weight.div_(self._steps[:, None]).round_().to(torch.int8)
        self._packed = torch.ops.onednn.qlinear_prepack(integers, None)
        self._zeros = torch.zeros(len(weight), dtype=torch.long)
        self.weight = layer.weight.new_empty(0)  # Some models ask it for their dtype.

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        integers, steps = self._rounder(values)
        product: torch.Tensor = torch.ops.onednn.qlinear_pointwise(
            integers, 1.0, _ZERO, self._packed, self._steps, self._zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(self._bias, product, steps, out=product).to(values.dtype).view(*values.shape[:-1], -1)


def _watch(layers: Sequence[nn.Linear], exercise: Callable[[], object]) -> list[_Input]:
    inputs: dict[nn.Module, _Input] = {}
    previous: tuple[torch.Tensor, _Input] | None = None

    def note(layer: nn.Linear, arguments: tuple[torch.Tensor]) -> None:
        nonlocal previous
        if previous and previous[0] is arguments[0] and layer not in inputs:
            inputs[layer] = previous[1]
            inputs[layer].layers.append(layer)
        usual = inputs.setdefault(layer, _Input([layer]))
        if usual.layers[0] is layer:
            usual.add(arguments[0])
        previous = arguments[0], usual

    hooks = [layer.register_forward_pre_hook(note) for layer in layers]
    try:
        exercise()
    finally:
        for hook in hooks:
            hook.remove()
    return [usual for layer, usual in inputs.items() if usual.layers[0] is layer]


@torch.inference_mode()
def use_int8(model: nn.Module, exercise: Callable[[], object]) -> None:
    """Replace the linear layers of the model's blocks that `exercise` runs. Its inputs set their scales."""
    names = {
        layer: name
        for name, layer in model.named_modules()
        if type(layer) is nn.Linear and ".layers." in name and layer.in_features % _BLOCK == 0
    }
    inputs = _watch(list(names), exercise)
    while inputs:  # So that each float weight is freed as soon as it is replaced.
        usual = inputs.pop()
        rounder = _Rounder(usual)
        for layer in usual.layers:
            model.set_submodule(names.pop(layer), _Int8Linear(layer, rounder))
    for name, module in list(model.named_modules()):
        # On a CPU, GELU's approximation by tanh takes four times as long as GELU. They differ by 0.0005 at most.
        if type(module).__name__ == "GELUTanh":
            model.set_submodule(name, nn.GELU())
