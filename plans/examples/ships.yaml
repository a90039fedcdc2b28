# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: ships-baselines
description: The classical estimators on real ships' tracks. Run `tma prepare ships` first.
dataset:
  seed: 1504
  ranges: ships
  splits: {validation: 2000}
  digests:
    validation: sha256:b7a772edf3cf1a75a59515a76b4ec27ade3900170710e6a609291d695c0f0494
estimators:
  least_squares: {kind: least_squares}
  imm: {kind: imm}
evaluations:
  - split: validation
