"""Datasets, inferers and handlers that the bundles wire together."""
