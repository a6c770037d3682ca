import pytest

from octa_monai.cli import build_parser


@pytest.mark.parametrize("words", [["4", "1.75", "2"], ["4,1.75,2"], ["4,", "1.75,", "2"], ["4x1.75x2"]])
def test_spacing_however_it_is_typed(words):
    assert build_parser().parse_args(["info", "a.tif", "--spacing", *words]).spacing == (4, 1.75, 2)


@pytest.mark.parametrize(("words", "cause"), [(["1,75", "2"], "with a point"), (["4um"], "takes numbers")])
def test_unclear_numbers_are_refused(words, cause, octa):
    status, _, error = octa("info", "a.tif", "--spacing", *words)
    assert status == 2 and cause in error
