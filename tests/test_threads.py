import pytest
import torch

from baggage_seg.threads import side_by_side

CPU = torch.device("cpu")


@pytest.mark.parametrize("mixed", [False, True])
def test_jobs_come_back_in_order_and_in_the_callers_precision(mixed):
    matrices = [torch.full((4, 4), float(n)) for n in range(9)]
    with torch.autocast("cpu", enabled=mixed):
        torch.testing.assert_close(side_by_side(lambda m: m @ m, matrices, CPU), [m @ m for m in matrices])


def test_a_jobs_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        side_by_side(lambda n: 1 / n, [1, 0, 2], CPU)
