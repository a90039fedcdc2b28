# yaml-language-server: $schema=../../schemas/plan.schema.json
extends: leong-1.yaml
id: leong-1-adaptive
description: The two estimators that learn the motion and the noise. They are slow, so they get the first 150 runs.
dataset:
  splits: {validation: 150}
  digests:
    validation: sha256:9ec7aaaab6115848f3ad5b832eab7940b4f722dee0bdfe252883a92a63ff49dd
estimators:
  adaptive: {kind: adaptive}
  reconstruction: {kind: reconstruction}
evaluations:
  - {split: validation, estimators: [adaptive, reconstruction, bank-broad, least-squares]}
