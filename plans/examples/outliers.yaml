# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: outliers
description: What a few wild bearings do to estimators that expect Gaussian noise.
dataset:
  seed: 1503
  ranges:
    extends: iter3
    bearing_sigma_deg: 1
    sensors:
      hull: {outliers: {share: 0, sigma_deg: 20}}
  splits: {validation: 500}
  digests:
    validation@share=0: sha256:a1010f8620b26c36f0908b39c4dba655f40efada5e9b6283b4c4be064a594dc9
    validation@share=0.01: sha256:70999e296128e0e1af53e76c37df9246f92b281a3fd5b38f804e3a82c4a7ccfd
    validation@share=0.05: sha256:869bdb93f090022ca3e46981b4d128bf9e792e58b9b6d9d470ff0532c1ee2e7b
sweep:
  dataset.ranges.sensors.hull.outliers.share: [0, 0.01, 0.05]
estimators:
  least_squares: {kind: least_squares}
  imm: {kind: imm}
  posterior: {kind: posterior}
evaluations:
  - split: validation
