"""A learner's optimiser, beside torch's own class."""

import numpy as np
import torch

from training.optimiser import Parameters


def test_steps_across_a_restore_are_those_of_torchs_adam():
    initial = {"used": np.arange(6.0).reshape(2, 3), "idle": np.ones(2)}
    ours, theirs = Parameters(initial), Parameters(initial).tensors["used"]
    adam = torch.optim.Adam([theirs])
    for rate in (0.1, 0.3, 0.2):
        saved, ours = ours.state(), Parameters(initial)
        ours.restore(saved)
        ours.descend(ours.tensors["used"].sin().sum(), rate)
        adam.param_groups[0]["lr"] = rate
        theirs.sin().sum().backward()
        adam.step()
        adam.zero_grad()
    state = ours.state()
    assert state.keys() == {"used", "used.step", "used.exp_avg", "used.exp_avg_sq", "idle"}
    assert np.array_equal(state["used"], theirs.detach())
    assert all(np.array_equal(state[f"used.{key}"], value) for key, value in adam.state[theirs].items())
    assert ours.tensors["used"].grad is None
