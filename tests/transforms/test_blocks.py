import numpy as np
import pytest
import torch

from octa_monai.transforms.blocks import BlockPartitiond, match_blocks, merge, partition


@pytest.mark.parametrize("shape", [(16, 16), (32, 48), (17, 5), (50, 67)])
def test_merging_undoes_partitioning(shape):
    images = torch.rand(2, 3, *shape)
    assert torch.equal(merge(partition(images, 16), *shape), images)


def test_blocks_run_row_by_row():
    image = torch.rand(2, 32, 48)
    result = BlockPartitiond("image")({"image": image, "name": "kept"})
    assert result["name"] == "kept"
    assert torch.equal(result["image"][4], image[:, 16:, 16:32])


@pytest.mark.parametrize("offset", [0, 1000])
def test_matching_equals_brute_force(offset):
    blocks = torch.rand(2, 30, 64, generator=torch.Generator().manual_seed(0)) + offset
    indices, errors = match_blocks(blocks, 4)
    for image, number in np.ndindex(2, 30):
        own = blocks[image].double()
        ranked = sorted((float(((own[number] - own[n]) ** 2).mean()), n) for n in range(30) if n != number)[
            :4
        ]
        assert indices[image, number].tolist() == [n for _, n in ranked]
        assert errors[image, number].tolist() == pytest.approx([error for error, _ in ranked], rel=1e-4)


def test_too_few_blocks_are_refused():
    with pytest.raises(ValueError, match="matching 4 blocks"):
        match_blocks(torch.rand(1, 4, 9), 4)
