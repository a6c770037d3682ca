import logging
import os
from functools import partial

import joblib

from octa_monai.errors import check_choice
from octa_monai.studies import workers
from octa_monai.studies.workers import Outcome, Progress, attempt_all


def test_other_processes_give_their_outcomes_and_messages_in_order(monkeypatch, caplog):
    monkeypatch.setattr(joblib, "cpu_count", lambda **_: 2)
    works = {str(number): os.getpid for number in range(32)}
    works["3"], works["4"] = partial(check_choice, "--x", "a", "b"), partial(divmod, 1, 0)
    works["5"] = partial(logging.getLogger("octa_monai.far").warning, "100% heard")
    outcomes = list(attempt_all(works, images=True))
    assert [outcome.name for outcome in outcomes] == list(works)
    assert outcomes[0].value not in (None, os.getpid())
    assert "--x is 'a'" in outcomes[3].error and "ZeroDivisionError" in outcomes[4].error
    assert caplog.messages == ["100% heard"]


def test_the_time_left_follows_the_sizes_and_not_the_failures(monkeypatch, caplog):
    caplog.set_level(logging.INFO, "octa_monai")
    now = [0]
    monkeypatch.setattr(workers.time, "monotonic", lambda: now[0])
    progress = Progress({"bad": 5, "small": 1, "large": 3})
    progress.tell(Outcome("bad", error="cut off"))
    now[0] = 200
    progress.tell(Outcome("small"))
    assert caplog.messages == ["[1/3] bad failed: cut off", "[2/3] small is done; about 10 min left"]


def test_loading_the_libraries_is_no_part_of_the_time_left(monkeypatch, caplog):
    caplog.set_level(logging.INFO, "octa_monai")
    monkeypatch.setattr(workers.time, "monotonic", iter([0, *range(9, 49)]).__next__)
    progress = Progress(dict.fromkeys(map(str, range(40)), 1))
    for name in list(progress.left):
        progress.tell(Outcome(name))
    told = [message.partition("; ")[2] for message in caplog.messages]
    assert told == ["", "", *(f"about {left} s left" for left in range(37, 0, -1)), ""]
