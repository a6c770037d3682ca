import subprocess
import sys

import pytest

import octa_monai
from octa_monai.cli import COMMANDS


def test_help_waits_for_no_heavy_library():
    script = "import sys; from octa_monai.cli import build_parser; build_parser(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    assert not {"torch", "monai", "numpy", "scipy"} & set(loaded.split())


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_explains_itself(octa, command):
    status, printed, _ = octa(command, "--help")
    assert status == 0
    assert printed.startswith(f"usage: octa {command}")


@pytest.mark.parametrize("name", octa_monai.__all__)
def test_every_twin_is_a_documented_function(name):
    twin = getattr(octa_monai, name)
    assert (twin.__name__, bool(twin.__doc__)) == (name, True)


def test_a_flag_of_a_task_is_checked_too(octa):
    status, _, error = octa("train", "soad", "data", "--output", "model", "--epoch", "3")
    assert (status, error) == (2, "octa train soad: error: unknown flag --epoch; did you mean --epochs?\n")
