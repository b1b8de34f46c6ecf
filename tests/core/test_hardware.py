from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
import torch
from threadpoolctl import threadpool_info

from ncars_tools.errors import SettingsError
from ncars_tools.hardware import best_device, limit_threads


def thread_counts():
    return [torch.get_num_threads(), *(library["num_threads"] for library in threadpool_info())]


def test_limits_nest_and_overlap_and_leave_the_threads_as_they_were():
    before, together = thread_counts(), Barrier(3)

    def work(_):
        with limit_threads(1):
            together.wait(10)
            return torch.get_num_threads()

    with limit_threads(2):
        with ThreadPoolExecutor(3) as pool:
            assert list(pool.map(work, range(3))) == [1, 1, 1]
        assert set(thread_counts()) == {2}
    assert thread_counts() == before


def test_apple_s_gpu_is_not_chosen_unasked(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert best_device().type == "cpu"


@pytest.mark.skipif(torch.cuda.is_available(), reason="the GPU works")
def test_a_gpu_that_does_not_work_gives_way_unless_it_was_asked_for(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert best_device().type == "cpu"
    assert "cannot use the GPU" in caplog.text
    with pytest.raises(SettingsError, match="cuda"):
        best_device("cuda")
