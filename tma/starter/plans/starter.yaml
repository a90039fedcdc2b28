# yaml-language-server: $schema=../schemas/plan.schema.json
schema_version: 1
id: starter
description: On targets that turn, does the IMM track better than a batch fit?
dataset:
  seed: 1
  ranges: phase4
  splits: {validation: 2000}
  digests:
    validation: sha256:7ad4726614e71ea61de0ab54527e00d410ad26c9243db5768457a6546e36342c
estimators:
  classical: {kind: least_squares}
  imm: {kind: imm}
evaluations:
  - split: validation
    gate: better
    roles: {candidate: imm, reference: classical}
    measures: [range_pct, course_deg]
    points: [tracking]
