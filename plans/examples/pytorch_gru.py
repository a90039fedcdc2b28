"""A small PyTorch network that trains inside a plan: a GRU from bearings and ownship's motion to range and velocity."""

from functools import cache

import numpy as np
import torch

import tma

RANGE_M, SPEED_MPS = 8000, 5
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Network(torch.nn.Module):
    def __init__(self, units):
        super().__init__()
        self.memory, self.head = torch.nn.GRU(6, units, batch_first=True), torch.nn.Linear(units, 3)

    def forward(self, inputs):
        return self.head(self.memory(inputs)[0])


def frame_of(seen):
    """The latest bearing as a unit vector, north + i east. Dividing by it turns the scene to face the target."""
    return np.exp(1j * np.nan_to_num(seen.last_bearing_rad()))


def inputs_of(seen):
    """For one scenario: [rows, 6], none of which changes when the scene is rotated."""
    frame = frame_of(seen)
    swing = np.unwrap(np.angle(frame / frame[0]))
    velocity = (seen.own_vy_mps + 1j * seen.own_vx_mps) / frame / SPEED_MPS
    mean_velocity = (seen.own_y_m + 1j * seen.own_x_m) / frame / SPEED_MPS / np.maximum(seen.time_s, 1)
    recent_swing = swing - swing[np.maximum(np.arange(len(swing)) - 18, 0)]
    columns = [np.arcsinh(5 * swing), np.arcsinh(10 * recent_swing), velocity.real, velocity.imag]
    return torch.tensor(np.stack([*columns, mean_velocity.real, mean_velocity.imag], axis=1), dtype=torch.float32)


def example_of(scenario):
    """Its inputs, its targets, and which of its rows are scored."""
    seen, truth = scenario
    velocity = (truth.vy_mps + 1j * truth.vx_mps) / frame_of(seen) / SPEED_MPS
    targets = np.stack([np.log(scenario.range_m / RANGE_M), velocity.real, velocity.imag], axis=1)
    return inputs_of(seen), torch.tensor(targets, dtype=torch.float32), torch.arange(len(targets)) > seen.zig_index[0]


def loss_on(network, examples):
    padded = (torch.nn.utils.rnn.pad_sequence(part, batch_first=True) for part in zip(*examples, strict=True))
    inputs, targets, is_scored = (part.to(DEVICE) for part in padded)
    return (network(inputs) - targets).abs()[is_scored].mean()


def fit(train, validation, folder, *, rng, units, steps):
    training, checking = (
        [example_of(split.take(np.array([i]))) for i in range(split.observations.scenarios)]
        for split in (train, validation)
    )
    network = Network(units).to(DEVICE)
    optimiser = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.02, total_steps=steps)
    for _ in range(steps):
        optimiser.zero_grad()
        loss_on(network, [training[i] for i in rng.integers(len(training), size=64)]).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimiser.step()
        schedule.step()
    with torch.no_grad():
        print(f"Validation loss: {loss_on(network, checking):.3f}")
    torch.save(network.state_dict(), folder / "weights.pt")


@cache
def trained(folder, units):
    network = Network(units)
    network.load_state_dict(torch.load(folder / "weights.pt", map_location="cpu"))
    return network


def estimate(observations, *, rng, folder, units, steps):
    with torch.no_grad():
        log_range, along, across = trained(folder, units)(inputs_of(observations)[None])[0].double().numpy().T
    frame = frame_of(observations)
    offset, velocity = RANGE_M * np.exp(log_range) * frame, SPEED_MPS * (along + 1j * across) * frame
    states = [observations.own_x_m + offset.imag, observations.own_y_m + offset.real, velocity.imag, velocity.real]
    return tma.Estimates.from_states(observations, np.stack(states, axis=1))
