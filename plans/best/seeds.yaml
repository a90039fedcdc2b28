# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
extends: iter2-network.yaml
id: seeds
description: The quick network of iter2-network under three training seeds.
dataset:
  splits: {test: null, heldout: null}
models: {shuffled: null, network: null}
estimators: {naive: null, posterior: null}
sweep:
  models.quick.train_seed: [1001, 1002, 1003]
evaluations:
  - split: validation
