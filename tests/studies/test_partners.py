import pytest

from octa_monai.errors import OctaError
from octa_monai.studies.partners import check_not_shared


def test_one_scan_may_name_a_surface_twice_but_two_may_not_share_it():
    check_not_shared([{"surfaces": ["ilm.csv", "ilm.csv"]}])
    with pytest.raises(OctaError, match="given for 2"):
        check_not_shared([{"surfaces": ["ilm.csv", "ilm.csv"]}, {"surfaces": "ilm.csv"}])
