# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: head-only
description: The quickstart network, adapted to 20-30 km from 64 scenarios. What does each way gain there, and lose at 2-20 km?
dataset:
  seed: 501
  ranges: {extends: iter3, initial_range_km: [20, 30]}
  splits:
    train: 64
    validation: 64 # It only picks the best epoch.
    far: {size: 4000, role: heldout}
    original: {size: 4000, role: heldout, ranges: iter3}
  digests:
    train: sha256:601d47a5e1798dbb6b89c8c2c18302915e703de94b696aa1ce5d6a80fe8ca704
    validation: sha256:4481529fa9b5fee5992e2c7d98543d2493c641c5cc8fa7c0de2fb1eb464ebb1d
    far: sha256:f7fcd37cfdc55842a3f799df5d453d579a334123e3e26ebdda86dc6390fda5de
    original: sha256:2d2ee80a41f61876fa86b6b3895d05fb7b80676c366187780af0f349e4d22726
feature_set: sightline
budget: {max_epochs: 50}
model_defaults: {batch_size: 16, mirror: true, learning_rate: 0.001, clip_norm: 1}
models:
  parent:
    parent:
      record: ../../experiments/quickstart/001-a8a38cf1
      model: lstm-instantaneous
      weights_sha256: sha256:23915c30db83609ed784862def3bb4d47a2ee2e234d53b8640dc16f6ed49e0d7
    frozen: true
  fresh: {units: 64, dense_units: 64, head: laplace, optimizer: muon, learning_rate: 0.01, schedule: decay}
  full: {parent: {model: parent}}
  head-only: {parent: {model: parent}, train_scope: head-only}
estimators:
  classical: {kind: least_squares}
evaluations:
  - split: far
  - split: original
