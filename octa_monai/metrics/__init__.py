"""Picture and segmentation measures, as MONAI metrics."""
