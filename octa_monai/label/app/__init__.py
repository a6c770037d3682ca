"""The folder that MONAI Label is given as its app."""
