import pytest
import torch

from baggage_seg.engines import StagesLoss


@pytest.mark.parametrize("classes", [1, 2])
def test_a_small_inserted_object_adds_as_much_loss_as_a_large_one(classes):
    channels = 1 if classes == 1 else classes + 1
    shares, fine, numbers = (
        torch.zeros(1, classes, 8, 8, 8),
        torch.zeros(1, channels, 2, 2, 2),
        torch.zeros(1, 1, 1, 2, 2, 2),
    )
    probes, inserted = torch.tensor([[[0, 0, 0, 0], [100, 150, 200, 250], [0, 0, 0, 0]]]), torch.tensor([[0, 5, -1]])

    def added_by_alarm_on(cells):
        logits = torch.full((1, channels, 512), -30.0)
        logits[:, :-1][:, :1], logits[:, -1, cells] = 0, 3
        outputs, loss = {"coarse": logits.view(1, channels, 8, 8, 8), "fine": fine}, StagesLoss(object_weight=1)
        targets = {"label": shares, "window_labels": numbers}
        return (loss(outputs, targets | {"probes": probes, "inserted": inserted}) - loss(outputs, targets)).item()

    one_of_two = torch.nn.functional.softplus(torch.tensor(3.0)).item() / 2
    assert added_by_alarm_on(slice(0, 1)) == pytest.approx(one_of_two, abs=1e-4)
    assert added_by_alarm_on(slice(100, 300)) == pytest.approx(one_of_two, abs=1e-4)
