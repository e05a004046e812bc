"""Features from a pretrained network that is not trained further."""

import numpy as np
import timm
import torch
from numpy.typing import NDArray
from PIL import Image

from histolens.errors import InputError


class FrozenCnn:
    """Describe an image by the mean activation of each channel in each stage of a backbone.

    The early stages are kept because tissue is closer to a texture than to the objects that
    the last stage was trained to tell apart.

    Parameters
    ----------
    backbone : str
        A timm model that takes images of any size, such as ``resnet50.a1_in1k``.
    shrink : int
        Images are made this many times smaller first.
    pretrained : bool
        Load the published weights, from the model hub on first use.
    """

    def __init__(self, backbone: str, shrink: int = 2, pretrained: bool = True) -> None:
        try:
            self._model = timm.create_model(backbone, pretrained, features_only=True).eval()
        except (RuntimeError, OSError) as error:
            raise InputError(
                f"timm cannot make {backbone!r}: {error}. Its weights need the network or the "
                "Hugging Face cache; to go without, set zernike_comparison.backbone to null."
            ) from error
        config = timm.data.resolve_model_data_config(self._model)
        self._mean, self._std = (torch.tensor(config[key]) for key in ("mean", "std"))
        self._shrink = shrink

    def __call__(self, image: NDArray[np.uint8]) -> NDArray[np.float64]:
        """Map an (H, W, 3) uint8 image to a vector."""
        pixels = torch.from_numpy(np.array(Image.fromarray(image).reduce(self._shrink)))
        inputs = ((pixels / 255 - self._mean) / self._std)[None].permute(0, 3, 1, 2)
        with torch.inference_mode():
            stages = self._model(inputs)
        return torch.cat([stage.mean(dim=(0, 2, 3)) for stage in stages]).double().numpy()
