# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: pytorch
description: A PyTorch network that trains inside the plan. It needs `pip install torch`.
dataset:
  seed: 8106
  ranges: {extends: iter3, bearing_sigma_deg: 1}
  splits: {train: 8000, validation: 500}
  digests:
    train: sha256:dd6a1fd614e79b636b09ea9f76911ba7d2b58230f35520b75f58a8a193c5339a
    validation: sha256:dd5b2a5fb5592565c2c8ac48396810334066cca4033be2755389d0bfbeb84ae7
estimators:
  gru:
    kind: python
    fit: pytorch_gru.py:fit
    function: pytorch_gru.py:estimate
    settings: {units: 48, steps: 600}
  naive: {kind: naive}
  classical: {kind: least_squares}
evaluations:
  - split: validation
  - {split: validation, gate: better, roles: {candidate: gru, reference: naive}}
