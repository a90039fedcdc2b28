# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: iter2-posterior
description: The posterior median against least squares after one zig, with the right prior and with wrong ones.
dataset:
  seed: 701
  ranges: iter2
  splits:
    validation: 10000
    heldout: 2000
    # The limits are near the optimum, so the test is large, and holds only the noise level that is judged.
    test: {size: 240000, seed: 7001, ranges: {extends: iter2, bearing_sigma_deg: 1}}
  digests:
    validation: sha256:649c2a3d10e434be2c2a305e2c8d33383454948332b877236ab0b650bcd31377
    heldout: sha256:835950c08ab50b79342aefa168e2e80d635ef7d8f02ce6edbc59abae32205783
    test: sha256:db49ac780ec4f6a2531512fb3ef334f2fbbeaf96676aa88cf8eaba5a6808a929
estimators:
  classical: {kind: least_squares}
  posterior: {kind: posterior}
  posterior-wrong-prior: {kind: posterior, initial_range_km: [10, 50], target_speed_kt: [10, 35]}
evaluations:
  - split: validation
  - split: heldout
  - {split: test, gate: prior-gain, roles: {candidate: posterior}}
