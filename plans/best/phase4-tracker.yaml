# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: phase4-tracker
description: The multi-hypothesis tracker on turning targets, with the right prior and with weaker and wrong ones.
dataset:
  seed: 702
  ranges: phase4
  splits:
    validation: 10000
    test: {size: 50000, seed: 7002}
  digests:
    validation: sha256:f158783f6da501e5bd20b0352821a02087fcd25f688fbd8d568a9a4232522186
    test: sha256:133e84e09b865711595aa12bbfed0902c4b25256afa9a176afa63dbcfccefc06
estimators:
  classical: {kind: least_squares}
  imm: {kind: imm}
  tracker: {kind: multi_hypothesis, manoeuvres: {begin: after_zig}}  # The simulator's own rule on timing.
  tracker-any-time: {kind: multi_hypothesis, manoeuvres: {begin: any_time}}
  tracker-wrong-prior:
    kind: multi_hypothesis
    initial_range_km: [10, 50]
    target_speed_kt: [10, 35]
    manoeuvres: {begin: after_zig, per_hour: 1, turn_deg: [10, 40]}
evaluations:
  - split: validation
  - {split: validation, gate: best-tracker, roles: {candidate: tracker}}
  - {split: test, gate: best-tracker, roles: {candidate: tracker}, estimators: [imm]}
