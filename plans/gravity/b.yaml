# yaml-language-server: $schema=../../schemas/plan.schema.json
extends: a.yaml
id: gravity-b
description: What the original left undone. A side-wind, a fixed first sign, a loss for the event and a positive control.
dataset:
  # Frames look alike in every world, so V still trains on a.yaml's `train`.
  splits:
    probe: null
    wind-train:
      world: {gravity_axis: x}
      episodes: [{policy: sticky, count: 150}, {policy: mix, count: 300}]
    wind-validation:
      world: {gravity_axis: x}
      episodes: [{policy: sticky, count: 15}, {policy: mix, count: 20}]
    wind:
      world: {gravity_axis: x}
      episodes: [{policy: sticky, count: 150}, {policy: mix, count: 500}, {policy: mix, count: 30, steps: 600}]
    # Only a window that starts with its episode knows the first sign. So each gives one window, and there are more.
    fixed-train:
      world: {first_sign: fixed}
      episodes: [{policy: sticky, count: 750}, {policy: mix, count: 1500}]
    fixed-validation:
      world: {first_sign: fixed}
      episodes: [{policy: sticky, count: 30}, {policy: mix, count: 60}]
    fixed:
      world: {first_sign: fixed}
      episodes: [{policy: sticky, count: 150}, {policy: mix, count: 500}, {policy: mix, count: 30, steps: 600}]
  digests:
    probe: null
    wind-train: sha256:1c75747e4f5a5ca797836705d98d20e3750d60ba6293e6b434f954feef4ddd2c
    wind-validation: sha256:0559f5e4efc22884c22108e7648065d0c9de1aeccb4e5f4b4d0c35573aa27659
    wind: sha256:619d06688cdfb9b47333e9098cdbbf442568c20e946ee09f0adaa7588d6b9439
    fixed-train: sha256:4303e11db14cc55f4f0569f51978af9f0f19d2326eb2ddeeb91716ba703095ee
    fixed-validation: sha256:78ca43c889c8a3a550db7eb96472c0b31ef7111370aed2a54c0e0b4a9b218e80
    fixed: sha256:3fc4aac6d59ad12e1fcb799ff36e0975eb188bb8d42fda761bbd9a4a81caedbf
model_defaults: {units: 128, train_split: fixed-train, validation_split: fixed-validation, window_frames: 200, batch_size: 20}
models:
  lstm: null
  lstm-no-action: null
  feed-forward: null
  transformer: null
  transformer-32: null
  fixed-lstm: {}
  fixed-lstm-event: {loss_weights: {event: 10}}
  fixed-lstm-sign: {loss_weights: {sign: 10}}
  wind-lstm: {train_split: wind-train, validation_split: wind-validation, window_frames: 128, batch_size: 32}
  wind-lstm-event:
    {train_split: wind-train, validation_split: wind-validation, window_frames: 128, batch_size: 32, loss_weights: {event: 10}}
evaluations:
  - split: wind
    estimators: [wind-lstm, wind-lstm-event]
    gate: instruments
    roles: {recurrent: wind-lstm}
  - split: fixed
    estimators: [fixed-lstm, fixed-lstm-event]
    gate: instruments
    roles: {recurrent: fixed-lstm, positive_control: fixed-lstm-sign}
