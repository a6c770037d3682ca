"""Make the shipped network that finds vessels in a volume, from our simulator alone."""
