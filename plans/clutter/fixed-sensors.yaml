# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: clutter-fixed-sensors
description: Simulated ships that appear and disappear among three fixed sensors.
study: scenes
dataset:
  seed: 2903
  scene: fixed-sensors-clutter
  splits: {validation: 200}
  digests:
    validation: sha256:a0543fe0b190f4a85d09b83cbed1c2f9cca5993c454b8f4c122d3257d50e51ac
estimators:
  labelled: {kind: true_labels}
  smoothing: {kind: smoothing}
  jpda: {kind: jpda}
evaluations:
  - split: validation
  - {split: validation, gate: near-labelled, roles: {candidate: smoothing}}
