# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
extends: against-imm.yaml
id: real-against-adaptive
description: The same networks against the default solver, which is too slow for so large a split.
dataset:
  seed: 2013
  splits: {test: 768}
  digests:
    test: sha256:bca173813442e4f2bcba468ca22c4ceac62035ea5b33c30f2eafc1530cc53c6b
estimators:
  imm-without-band: null
  classical: null
  adaptive: {kind: adaptive, initial_range_km: [2, 20]}
  reconstruction: {kind: reconstruction, initial_range_km: [2, 20]}
evaluations:
  - split: test
  - split: test
    gate: better
    roles: {candidate: causal, reference: adaptive}
    measures: &errors [range_pct, course_deg, speed_kt]
  - split: test
    gate: better-with-hindsight
    roles: {candidate: time-late, reference: reconstruction}
    measures: *errors
    points: [start+1200]
