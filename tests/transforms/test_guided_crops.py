import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from torch import nn

from baggage_seg.data.library import ObjectLibrary, cut_case
from baggage_seg.data.store import load_case
from baggage_seg.engines import StagesInferer, default_sampler
from baggage_seg.networks import SharedCoarse
from baggage_seg.transforms import PoseRange
from baggage_seg.transforms.poses import lattice, sample

FREE = PoseRange((25, 180, 25), zoom=0.2, mirror=True)
seeds = st.integers(0, 10_000)


@given(seeds)
def test_sampling_under_a_pose_matches_scipy(seed):
    rng = np.random.RandomState(seed)
    volume, matrix, corner = rng.rand(9, 11, 13).astype("f4"), FREE.draw(rng), rng.uniform(2, 8, 3)
    expected = ndimage.affine_transform(volume, matrix, corner, (5, 6, 7), order=1, mode="grid-constant")
    np.testing.assert_allclose(
        sample(torch.tensor(volume)[None], lattice(matrix, corner, (5, 6, 7), volume.shape))[0], expected, atol=1e-4
    )


@given(seeds)
def test_poses_are_rigid_in_millimetres_and_keep_things_lying_flat(seed):
    spacing = np.array([3.0, 1, 0.5])
    matrix = PoseRange((25, 180, 25), spacing=spacing).draw(np.random.RandomState(seed))
    turn = spacing[:, None] * matrix / spacing
    np.testing.assert_allclose(turn @ turn.T, np.eye(3), atol=1e-9)
    assert turn[1, 1] >= np.cos(np.radians(25)) ** 2


def test_each_window_gets_the_coarse_answer_for_its_own_place(prepared):
    """With the crop's label as the coarse answer, the context must look like the window's label."""

    class Context(nn.Module):
        def forward(self, x):
            return x[:, 1:]

    plan = prepared.plan.changed({"augmentation": {"insertions": 0}})
    case = next(item for item in (load_case(case, plan) for case in prepared.cases("train")) if item["label_box"])
    sampler, shared, either = default_sampler(plan).set_random_state(0), 0, 0
    network = SharedCoarse(nn.Identity(), Context(), factor=plan.factor)
    for _ in range(20):
        drawn = {key: value[None] for key, value in sampler(case).items()}
        stages = StagesInferer()(drawn["label"].logit(1e-4), network, drawn["windows"], drawn["window_points"])
        context, labels = stages["fine"], drawn["window_labels"][0] > 0
        assert torch.equal(drawn["windows"][0] > 0.45, labels)
        shared, either = shared + ((context > 0.5) & labels).sum(), either + ((context > 0.5) | labels).sum()
    assert shared / either > 0.88


def test_inserted_objects_are_named_and_probed_where_they_lie(prepared):
    cases = prepared.cases("train")
    donors, _ = ObjectLibrary(cases, prepared.plan, cut_case, max_bytes=2**30, seed=0).donors(0)
    clean = next(item for item in (load_case(case, prepared.plan) for case in cases) if not item["label_box"])
    sampler, seen = default_sampler(prepared.plan).set_random_state(0), {True: [], False: []}
    for _ in range(20):
        drawn = sampler(clean | {"donors": donors})
        for index, probes in zip(drawn["inserted"].tolist(), drawn["probes"], strict=True):
            if index >= 0:
                seen[donors.objects[index].is_threat].append((drawn["label"].flatten()[probes] > 0.1).float().mean())
    assert np.mean(seen[True]) > 0.95
    assert np.mean(seen[False] or [0]) < 0.1
