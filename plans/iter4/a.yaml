# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
extends: ../iter2/a.yaml
id: i4a
description: The original study's fourth iteration. It has been smoke-tested, and not run in full.
iteration: iter4
dataset:
  seed: 205
  ranges: iter3
  digests:
    train: sha256:f31a07ea9353ed6d78ec069ca0943cde4f7cd8922041110f48d691a20a9c8b0f
    validation: sha256:285a155b687deae6f6b3ade6991801be13cd6d095fbedd79b2bc0429e2240291
    test: sha256:7e6779c5dfc10cd9c2b40dec1efdec41e63bee05da726cad631f1d635ff3c057
    heldout: sha256:2526d1de78183032484d8d85a0f869721b689f56016a158830ae15949f494bfb
feature_set: derived
budget: {max_epochs: 150, patience: 6}
model_defaults:
  head: velocity
  loss_weights: {speed: 4}
models:
  lstm-instantaneous: {units: 128, layers: 2}
  bilstm-time-late: {units: 128, layers: 2}
  lstm-instantaneous-shuffled: {units: 128, layers: 2}
