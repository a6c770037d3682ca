"""The Python twins of the commands, one module each."""
