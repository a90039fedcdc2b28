# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: default-solver
description: The estimators of `tma solve` beside the other leaders, all with their defaults. Run `tma prepare ships` first.
dataset:
  seed: 7203
  splits:
    ships: {size: 512, role: test, ranges: ships}
    phase4: {size: 400, role: test, ranges: {extends: phase4, bearing_sigma_deg: 1}}
    early-turn:
      size: 400
      role: test
      ranges: {kind: python, function: "early_turn.py:early_turn", interval_s: 10, bearing_sigma_deg: 1}
    close-pass:  # The scenario leong-2, without the prior about the truth that its authors give their filters.
      size: 400
      role: test
      ranges:
        kind: legs
        interval_s: 60
        duration_s: 1740
        score_from_s: 1200
        bearing_sigma_deg: 2
        process_noise_m2_s3: 9.0e-6
        ownship: {course_deg: 280, speed_kt: 5, legs: [{duration_s: 900, turn_deg: -134}]}
        target: {range_km: 10.001, bearing_deg: 45.1552, course_deg: 224.6, speed_kt: 15}
  digests:
    ships: sha256:40d23c758f12a2957e7682c671df6a7054e9fe520ec65e3513b4256726183bbf
    phase4: sha256:4c4e370f90647d813a7310f1c1be7ce40764915de94d244dda7f23f48ad68b48
    early-turn: sha256:e9d3a4168dddf8b4438dcf2b5b1d63263d351dfdc5c641a27f32f50a4e8377d8
    close-pass: sha256:5a66c7859461f26f1bbd2b63a5e2bd51c72c70da5f6d095c7f77fbae171dac73
feature_set: sightline
models:
  network:  # Trained on phase4.
    parent:
      record: ../../experiments/phase4-network/001-eea48180
      model: network
      weights_sha256: sha256:10b0aec259027f54fd4ac3d69d3b470b540ffd1d3dbeccba969b4297e0142a45
    frozen: true
estimators:
  classical: {kind: least_squares}
  imm: {kind: imm}
  tracker: {kind: multi_hypothesis}  # Its defaults know the 2-20 km band that all four problems start in.
  adaptive: {kind: adaptive}
  reconstruction: {kind: reconstruction}
scoring:
  points: [final, start+1200, tracking]
  headline: {range_pct: final, course_deg: final, speed_kt: final, gross_pct: final, cover90_pct: final}
  curve_step_s: 300
  lost_at: any_time
evaluations:
  - {split: ships, gate: better, roles: {candidate: adaptive, reference: tracker}, estimators: &all [classical, imm, network, reconstruction]}
  - {split: phase4, gate: better, roles: {candidate: adaptive, reference: tracker}, estimators: *all}
  - {split: early-turn, gate: better, roles: {candidate: adaptive, reference: tracker}, estimators: *all}
  - {split: close-pass, gate: better, roles: {candidate: adaptive, reference: tracker}, estimators: [classical, imm, reconstruction]}
