# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
extends: ../phase4/a.yaml
id: phase4-network
description: A causal network alone on targets that manoeuvre, judged by G5 on a fresh test seed.
dataset:
  splits:
    test: {size: 40000, seed: 7005}
    references: 4000
    heldout: 2000
  digests:
    test: sha256:dd86414dd19f80e7600b200d81690b7189bff6618027fcc2aa5e1c1bb867484e
    references: sha256:f9e419496f87022883c62490cca45434c0aa008f73ec8a2d8e2136e9c3730b4d
    heldout: sha256:535c343545e3225076e215f0d061421ba521d0425dda7fdd5af5d7c0cc066047
estimators:
  ekf: null
  tracker-hybrid: null
  fused: null
  tracker: {kind: multi_hypothesis, manoeuvres: {begin: after_zig}}
tuning: null
evaluations:
  - {split: test, gate: G5, roles: {candidate: network}}
  - split: references
  - split: heldout
