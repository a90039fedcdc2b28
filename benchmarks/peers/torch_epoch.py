"""Print the seconds per epoch of a model trained with a plain PyTorch loop."""

import torch
from batches import WINDOW_ROWS, print_epoch_seconds
from torch import nn


class Recurrent(nn.Module):
    """An LSTM. Packed sequences would exclude padding from the backward direction, but they are slower."""

    def __init__(self, directions: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(10, 96, batch_first=True, bidirectional=directions == 2)
        self.head = nn.Linear(96 * directions, 4)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.head(self.lstm(inputs)[0])


class Convolutional(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        blocks = ((nn.ZeroPad1d((14, 0)), nn.Conv1d(width, 64, 15), nn.ReLU()) for width in (10, 64, 64))
        self.stack, self.head = nn.Sequential(*(layer for block in blocks for layer in block)), nn.Linear(64, 4)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.head(self.stack(inputs.mT).mT)


def build_network(model: str) -> nn.Module:
    if model == "mlp":
        hidden = nn.Linear(10 * WINDOW_ROWS, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU()
        return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(256, 4 * WINDOW_ROWS), nn.Unflatten(1, (WINDOW_ROWS, 4)))
    return Convolutional() if model == "cnn" else Recurrent(2 if model == "bilstm" else 1)


def build_trainer(model: str):
    network = build_network(model)
    optimiser = torch.optim.Adam(network.parameters())

    def compute_loss(batch) -> torch.Tensor:
        inputs, _, targets, weights = map(torch.from_numpy, batch)
        return ((network(inputs) - targets).square().sum(-1) * weights).sum() / weights.sum()

    def run_epoch(train: list, validation: list) -> None:
        for batch in train:
            optimiser.zero_grad()
            compute_loss(batch).backward()
            optimiser.step()
        with torch.no_grad():
            sum(map(compute_loss, validation))

    return run_epoch


print_epoch_seconds(build_trainer)
