"""Projection, segmentation and morphometry of vessels."""
