"""`python -m octa_monai` is `octa`, which lets `torchrun -m` start it."""

from octa_monai.cli import program

program()
