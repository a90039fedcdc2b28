"""Print the seconds per epoch of a model trained with stock Keras `fit`."""

import keras
from batches import WINDOW_ROWS, print_epoch_seconds
from keras import layers


def build_layers(model: str) -> list[keras.Layer]:
    """Return the model's layers. Only the BiLSTM needs masking, which would slow the other models."""
    if model == "mlp":
        hidden = [layers.Dense(256, "relu") for _ in range(2)]
        return [layers.Flatten(), *hidden, layers.Dense(4 * WINDOW_ROWS), layers.Reshape((WINDOW_ROWS, 4))]
    if model == "cnn":
        return [*(layers.Conv1D(64, 15, padding="causal", activation="relu") for _ in range(3)), layers.Dense(4)]
    lstm = layers.LSTM(96, return_sequences=True)
    return [*([layers.Masking(), layers.Bidirectional(lstm)] if model == "bilstm" else [lstm]), layers.Dense(4)]


class Batches(keras.utils.PyDataset):
    def __init__(self, batches: list) -> None:
        super().__init__()
        self.batches = [(inputs, targets, weights) for inputs, _, targets, weights in batches]

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, index: int):
        return self.batches[index]


def build_trainer(model: str):
    network = keras.Sequential([keras.Input((WINDOW_ROWS if model == "mlp" else None, 10)), *build_layers(model)])
    network.compile("adam", "mse")
    return lambda train, validation: network.fit(
        Batches(train), validation_data=Batches(validation) if validation else None, verbose=0
    )


print_epoch_seconds(build_trainer)
