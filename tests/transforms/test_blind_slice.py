import pytest
import torch

from octa_monai.transforms.blind_slice import BlindSlice, BlindSliced

NUMBERED = torch.arange(1.0, 8).reshape(1, 7, 1, 1)


def test_only_the_centre_is_zeroed_and_the_input_is_kept():
    assert BlindSlice()(NUMBERED).flatten().tolist() == [1, 2, 3, 0, 5, 6, 7]
    assert NUMBERED[0, 3] == 4


@pytest.mark.parametrize(
    ("visible", "expected"),
    [
        ([0, 0, 0, 1, 1, 1, 1], [7, 6, 5, 0, 5, 6, 7]),
        ([1, 1, 1, 1, 1, 0, 0], [1, 2, 3, 0, 5, 2, 1]),
        ([0, 0, 1, 1, 1, 0, 0], [5, 5, 3, 0, 5, 3, 3]),
    ],
)
def test_the_ends_of_a_volume_never_show_the_target(visible, expected):
    masked = BlindSliced("image")({"image": NUMBERED, "visible": torch.tensor([visible])})
    assert masked["image"].flatten().tolist() == expected


def test_a_batch_that_is_already_on_another_device_stays_there():
    masked = BlindSlice()(NUMBERED.to("meta"), torch.ones(1, 7, device="meta"))
    assert (masked.device.type, masked.shape) == ("meta", NUMBERED.shape)
