"""Vascular phantoms and speckle, for the demo, the tests and the starting weights."""
