import gc

from rlctl.buffers import ReplayBuffer
from tests.training.short_runs import train


def test_runs_in_a_row_do_not_pile_up_large_buffers(tmp_path):
    gc.disable()
    try:
        for name in "abc":
            train(tmp_path / name, buffer_size=10**7)
        buffers = [each for each in gc.get_objects() if type(each) is ReplayBuffer]
    finally:
        gc.enable()
    assert sum(buffer.capacity == 10**7 for buffer in buffers) <= 1
