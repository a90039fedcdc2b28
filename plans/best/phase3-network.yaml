# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
extends: ../phase3/a.yaml
id: phase3-network
description: A causal network alone on targets that turn once, judged by G4 on a fresh test seed.
dataset:
  splits:
    test: {size: 40000, seed: 209}
    references: 6000
    heldout: 2000
  digests:
    test: sha256:18326ae3d1006ef4465043a930e02bc8815722625e1a9c34982d16c51a1690a7
    references: sha256:1a99dba686026aa767421d9106ff60b53a621f8af1321a29b02346395cb63304
    heldout: sha256:95a850637be3ceead8b327cc235b73d018ff2247f4b4d2fd3e11060953a64280
estimators:
  ekf: null
  tracker: {kind: multi_hypothesis, manoeuvres: {begin: after_zig, turn_share: 1}}
evaluations:
  - {split: test, gate: G4, roles: {candidate: network}, estimators: [classical]}
  - split: references
  - split: heldout
