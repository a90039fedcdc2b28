# yaml-language-server: $schema=../../schemas/plan.schema.json
extends: leong-2.yaml
id: leong-2-adaptive
description: The two estimators that learn the motion and the noise. They are slow, so they get the first 150 runs.
dataset:
  splits: {validation: 150}
  digests:
    validation: sha256:b21368b7ce4bc67dbc85b496868cfe81bc38e500beb275d826eb5759cbeedaf9
estimators:
  adaptive: {kind: adaptive}
  reconstruction: {kind: reconstruction}
evaluations:
  - {split: validation, estimators: [adaptive, reconstruction, bank-broad, least-squares]}
