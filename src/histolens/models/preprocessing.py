"""From uint8 images to a network's input, batched on the network's device."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.functional import interpolate

# Reinhard et al. 2001: RGB to cone responses, and their logarithms to the lαβ axes.
_RGB_TO_LMS = torch.tensor(
    [[0.3811, 0.5783, 0.0402], [0.1967, 0.7244, 0.0782], [0.0241, 0.1288, 0.8444]]
).T
_LOG_LMS_TO_LAB = (
    torch.tensor([[1, 1, 1], [1, 1, -2], [1, -1, 0]]).T / torch.tensor([3, 6, 2]).sqrt()
)
# Without a cap, the faint noise of an empty patch would be stretched into tissue.
_LARGEST_GAIN = 4.0
_TARGET_SAMPLE = 200


@dataclass(frozen=True)
class Preprocessing:
    """`input_shape` is the network's; `reinhard` holds the target's lαβ means and deviations."""

    input_shape: tuple[int, int]
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    reinhard: list[list[float]] | None = None

    def __call__(
        self,
        images: np.ndarray,
        device: torch.device,
        augment: Callable[[torch.Tensor], torch.Tensor] | None = None,
    ) -> torch.Tensor:
        """(N, H, W, 3) uint8 to (N, 3, h, w) floats, laid out channels-last."""
        pixels = torch.from_numpy(np.array(images)).to(device).float().div_(255)
        if self.reinhard is not None:
            pixels = reinhard_normalise(pixels, pixels.new_tensor(self.reinhard))
        if augment is not None:
            pixels = augment(pixels)
        # Whole rows at a time: broadcasting over three channels defeats vectorisation.
        mean, std = pixels.new_tensor([self.mean, self.std]).repeat(1, pixels.shape[2])
        inputs = pixels.flatten(2).sub_(mean).div_(std).view(pixels.shape).permute(0, 3, 1, 2)
        if inputs.shape[2:] != tuple(self.input_shape):
            inputs = interpolate(inputs, tuple(self.input_shape), mode="bilinear", antialias=True)
        return inputs


def _to_lab(pixels: torch.Tensor) -> torch.Tensor:
    cones = pixels.flatten(1, 2).clamp(min=1 / 255) @ _RGB_TO_LMS.to(pixels)
    return cones.log() @ _LOG_LMS_TO_LAB.to(pixels)


def reinhard_target(images: np.ndarray) -> list[list[float]]:
    """The typical patch's lαβ means and standard deviations."""
    sample = np.array(images[:: max(1, len(images) // _TARGET_SAMPLE)])
    lab = _to_lab(torch.from_numpy(sample) / 255)
    return torch.stack([lab.mean(1), lab.std(1)]).median(1).values.tolist()


def reinhard_normalise(pixels: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    """Give each (H, W, 3) image in [0, 1] the target's lαβ means and standard deviations."""
    lab = _to_lab(pixels)
    spread, mean = torch.std_mean(lab, 1, keepdim=True)
    gain = (target[1] / spread.clamp(min=1e-6)).clamp(max=_LARGEST_GAIN)
    cones = (((lab - mean) * gain + target[0]) @ _LOG_LMS_TO_LAB.T.to(pixels)).exp()
    return (cones @ _RGB_TO_LMS.inverse().to(pixels)).clamp_(0, 1).view(pixels.shape)
