# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: robustness
description: The leading estimators on phase4 at a stated σ of 1°, with one of their assumptions broken at a time.
dataset:
  seed: 705
  splits:
    as-assumed: {size: 600, ranges: {extends: phase4, bearing_sigma_deg: 1}}
    steady: {size: 600, ranges: {extends: iter3, samples: [120, 360], bearing_sigma_deg: 1}}
    far: {size: 600, ranges: {extends: phase4, bearing_sigma_deg: 1, initial_range_km: [20, 30]}}
    noisier: {size: 600, ranges: {extends: phase4, bearing_sigma_deg: 2, stated_sigma_factor: 0.5}}
    quieter: {size: 600, ranges: {extends: phase4, bearing_sigma_deg: 0.5, stated_sigma_factor: 2}}
    correlated: {size: 600, ranges: {extends: phase4-correlated, bearing_sigma_deg: 1}}
    other-timing:
      size: 600
      ranges: {extends: phase4, bearing_sigma_deg: 1, manoeuvres: {after_zig_s: 0, apart_s: 20, before_end_s: 0}}
    speed-in-turns:
      size: 600
      ranges: {extends: phase4, bearing_sigma_deg: 1, manoeuvres: {turn_speed_change_kt: [2, 6]}}
  digests:
    as-assumed: sha256:52da77a5431d748731e9eab69a12aea4fce057d8581af6fcc09efe2e64107e14
    steady: sha256:1df0e0ca485abc002a52bcb4e4efad1e764886ec31e888a03d22dc10359c6802
    far: sha256:ba5d6054777b4a3a166a1f5ed958fc67458716009804fb36abf1f060affb201e
    noisier: sha256:cf35d4e80417433d00233b0764530ed161aef0a6130b31b4ae02334956ac3b8c
    quieter: sha256:015adbb25c02c41caf645eacc62c0c0bfe5e605f426936ecba46c306388ad47a
    correlated: sha256:c57f323159773fea26d28f8582b9dbf22976131315e35102d512b0480b644853
    other-timing: sha256:86d8686b06a23a7eb8509e60ae7b3f3d9b12dc4a150e5190ca17eacc87766916
    speed-in-turns: sha256:9c130cac9430073a25277dd5252fe3b45b6d28869fefab899f3a7b81d638c4f2
feature_set: sightline
models:
  network:
    parent:
      record: ../../experiments/p4a/001-71c97da8
      model: network
      weights_sha256: sha256:10b0aec259027f54fd4ac3d69d3b470b540ffd1d3dbeccba969b4297e0142a45
    frozen: true
estimators:
  classical: {kind: least_squares}
  imm: {kind: imm}
  fused: {kind: fused, network: network}
  posterior: {kind: posterior}
  tracker: {kind: multi_hypothesis, manoeuvres: {begin: after_zig}}
  # The priors of `tma solve --estimator multi_hypothesis`. The command also measures the noise, which this does not.
  tracker-any-ship:
    kind: multi_hypothesis
    initial_range_km: [0.3, 130]
    target_speed_kt: [0, 42]
    starting_ranges: 24
    starting_speeds: 3
    hypotheses: 768
    manoeuvres:
      begin: any_time
      per_hour: 1
      rate_weight: 0.3
      apart_s: 30
      turn_deg: [10, 170]
      turn_rate_deg_s: [0.2, 2.5]
      speed_change_in_turn_share: 0.45
      speed_change_sd_kt: 9
scoring:
  points: [tracking]
  headline: {range_pct: tracking, course_deg: tracking, speed_kt: tracking, cover90_pct: tracking}
  curve_step_s: 300
evaluations:
  - split: as-assumed
  - split: steady
  - split: far
  - split: noisier
  - split: quieter
  - split: correlated
  - split: other-timing
  - split: speed-in-turns
