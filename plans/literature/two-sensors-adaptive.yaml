# yaml-language-server: $schema=../../schemas/plan.schema.json
extends: two-sensors.yaml
id: two-sensors-adaptive
description: The two estimators that learn the motion and the noise, and least squares. They are slow, so they get the first 20 runs.
dataset:
  splits: {validation: 20}
  digests:
    validation: sha256:ba0d55459ec34d6f8a7ea11a5914eaedbd252e229fc383d1637704747f0530dd
estimators:
  adaptive: {kind: adaptive}
  reconstruction: {kind: reconstruction}
  least-squares: {kind: least_squares}
evaluations:
  - {split: validation, estimators: [adaptive, reconstruction, least-squares, ckf, ckf-smoother]}
