"""A rerun of the experiments of the SOAD and ICENet papers."""
