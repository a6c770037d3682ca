"""What `octa vessels` finds in one image."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from octa_monai.vessels.morphometry import Measures


@dataclass(frozen=True)
class VesselResult:
    """`image` has NaN, and `mask` False, wherever pixels were left out. `record` says how they were made."""

    name: str
    image: np.ndarray = field(repr=False)
    mask: np.ndarray = field(repr=False)
    measures: Measures
    record: dict[str, Any] = field(repr=False)

    @property
    def model(self) -> str | None:
        """The segmenter: "capillaries", "retina", "own", or None if the mask was given."""
        return self.record.get("model", {}).get("name")

    def row(self) -> dict[str, Any]:
        """The line of `measures.csv`."""
        row_um, column_um = self.measures.spacing or (None, None)
        return {
            "name": self.name,
            "mask": self.record["mask"],
            "model": self.model,
            "row_spacing_um": row_um,
            "column_spacing_um": column_um,
            "unrecovered_rows": len(self.record["unrecovered"]),
            **self.measures.columns(),
        }
