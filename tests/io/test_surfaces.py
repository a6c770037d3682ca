import numpy as np
import pytest
from numpy.testing import assert_array_equal

from octa_monai.errors import OctaError
from octa_monai.io.surfaces import read_surfaces


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "\ufeff1,2.5,\r\n4,5,6\r\n\r\n"),
        ("a.csv", "1;2.5;\n4;5;6\n"),
        ("a.csv", '"1","2.5",""\n"4","5","6"'),
        ("a.csv", "1, 2.5, \n4, 5, 6"),
        ("a.tsv", "1\t2.5\t\n4\t5\t6"),
        ("a.txt", "1,2.5,NaN\n4,5,6\n"),  # MATLAB's writematrix
        ("a.txt", "# depths, in voxels\n1\t2.5\tnan\t\n4\t5\t6\t\n"),
    ],
)
def test_a_table_as_programs_save_it(name, text, tmp_path):
    (tmp_path / name).write_bytes(text.encode())
    assert_array_equal(read_surfaces([tmp_path / name], (2, 9, 3)), [[[1, 2.5, np.nan], [4, 5, 6]]])


@pytest.mark.parametrize("text", ["", "1;2,5;3\n4;5;6", "1 2,5 3\n4 5,5 6", "a,b,c\n1,2,3\n4,5,6"])
def test_what_is_not_plain_numbers_is_refused(text, tmp_path):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(OctaError, match="must hold only numbers"):
        read_surfaces([tmp_path / "a.txt"], (2, 9, 3))
