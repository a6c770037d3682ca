from types import SimpleNamespace

import pytest

from octa_monai.bundle import Workflow, config_files
from octa_monai.handlers.resuming import continued_settings


def run(fingerprint, shape=(32, 48, 64), seed=0):
    return {
        "data": [{"shape": list(shape), "fingerprint": fingerprint}],
        "seed": seed,
        "starting_weights": "a",
    }


def test_only_the_first_versions_denoiser_checkpoints_are_known_by_shape(caplog):
    first = {"settings": repr(run("old"))}
    assert continued_settings(first, run("new"), shipped_start=False) == run("new")
    assert "only by their shapes" in caplog.text
    assert continued_settings(first, run("new", shape=(9, 48, 64)), shipped_start=False) is None
    assert continued_settings(first, run("new", seed=1), shipped_start=False) is None
    assert continued_settings(first | {"shipped_start": True}, run("new"), shipped_start=True) is None


def test_somebody_elses_checkpoint_is_no_run_of_ours():
    for saved in ({"epoch": 3}, {"settings": "Namespace(lr=1)"}, {"settings": {"lr": 1}}, {"settings": "[]"}):
        assert continued_settings(saved, run("new"), shipped_start=True) is None


@pytest.mark.parametrize(("related", "epochs"), [(False, 3), (True, 1), (True, 6)])
def test_the_first_versions_icenet_checkpoint_keeps_its_default_schedule(related, epochs):
    def icenet(epochs, rate, **network):
        return {"epochs": epochs, "learning_rate": rate, "network": network, "starting_weights": "a"}

    first = {"settings": repr(icenet(5, 0.0005))}
    pool = SimpleNamespace(has_long_labels=False, mostly_related=related, epochs_for_short_labels=epochs)
    today = Workflow(config_files("icenet", "train"), pool=pool)
    default = icenet(today["epochs"], today["learning_rate"], reach=4)
    assert continued_settings(first, default, shipped_start=False) == icenet(5, 0.0005, reach=4)
    assert continued_settings(first, default | {"epochs": 9}, shipped_start=False) is None


def test_the_first_versions_denoiser_checkpoint_keeps_its_default_schedule():
    former, today = {"epochs": 8, "learning_rate": 0.0005}, Workflow(config_files("soad", "train"))
    saved, default = {"settings": repr(run("a") | former)}, {name: today[name] for name in former}
    assert continued_settings(saved, run("a") | default, shipped_start=False) == run("a") | former
    assert not continued_settings(saved | {"shipped_start": True}, run("a") | default, shipped_start=True)
