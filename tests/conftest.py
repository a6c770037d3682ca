from pathlib import Path

import pytest

from octa_monai.cli import main


def pytest_addoption(parser):
    parser.addoption("--soak", action="store_true", help="also run the long tests")


def pytest_runtest_setup(item):
    if item.get_closest_marker("soak") and not item.config.getoption("--soak"):
        pytest.skip("a long run: add --soak")


@pytest.fixture
def shared():
    """The folder of public samples beside the checkout, where there is one."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("no shared folder beside the checkout")
    return folder


@pytest.fixture
def octa(capsys):
    """Run `octa` in this process; gives its exit status, standard output and standard error."""

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run
