"""ImageNet weights for ICENet's encoders, from the timm hub or a local file."""

from pathlib import Path

import timm
from torch import nn

from octa_monai.errors import OctaError


def pretrained_model(
    name: str, weights: str | Path | None = None, *, flag: str, **options: object
) -> nn.Module:
    """timm's model `name` with its published weights, or with those of the file `weights`."""
    if weights is not None and not Path(weights).is_file():
        raise OctaError(f"{flag} is {weights}, which is not a file")
    source = None if weights is None else {"file": str(weights)}
    try:
        return timm.create_model(name, pretrained=True, pretrained_cfg_overlay=source, **options)  # type: ignore[arg-type]
    except Exception as error:  # the hub's client and the file readers share no narrower class
        cause = str(error).strip().partition("\n")[0][:150]
        raise OctaError(
            f"could not load the weights of {name} from {weights or 'the Hugging Face hub'} ({cause}); "
            f"fetch model.safetensors of timm/{name} elsewhere and give that file with {flag}"
        ) from error
