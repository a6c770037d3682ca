"""The only classes that a model folder may name.

Each lists in `OPTIONS` the constructor arguments that set its shape, and keeps them as attributes
of the same names. Any other network comes from the user's own config, and never from a model folder.
"""

from typing import Any

from torch import nn

ARCHITECTURES = {
    "CompactSoad": "octa_monai.networks.compact_soad",
    "FastICENet": "octa_monai.networks.fast_icenet",
    "ICENet": "octa_monai.networks.icenet",
    "SoadNet": "octa_monai.networks.soad",
    "TubeNet": "octa_monai.networks.tubes",
    "VesselUNet": "octa_monai.networks.segmenter",
}


def is_registered(network: nn.Module) -> bool:
    return ARCHITECTURES.get(type(network).__name__) == type(network).__module__


def architecture_of(network: Any) -> dict[str, Any]:
    """What a model's card says of `network`."""
    name = type(network).__name__
    if not is_registered(network):
        return {"name": name, "options": {}, "from_config": True}
    return {"name": name, "options": {option: getattr(network, option) for option in network.OPTIONS}}
