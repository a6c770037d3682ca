"""Registration of repeated B-scans and the classical flow estimators, as NumPy functions."""
