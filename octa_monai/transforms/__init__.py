"""MONAI transforms, with their dictionary twins."""
