# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: clutter-ships-test
description: The default tracker and the best baseline on test ships among clutter. Run `tma prepare ships` first.
study: scenes
dataset:
  seed: 2904
  scene: ships-clutter
  splits: {test: 60}
  digests:
    test: sha256:aa1bcba70405b6d0bf81cc59e0a0e6ac6ec43b54d9f45ce85f3417ce32120393
estimators:
  labelled: {kind: true_labels}
  smoothing: {kind: smoothing}
  jpda: {kind: jpda, process_noise_m2_s3: 0.03}
evaluations:
  - {split: test, gate: near-labelled, roles: {candidate: smoothing}}
  - {split: test, gate: better-tracks, roles: {candidate: smoothing, reference: jpda}}
