# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: real-transfer
description: What a network trained on phase4 loses on real ships, and what adapting it wins back. Run `tma prepare ships` first.
dataset:
  seed: 1931
  ranges: ships
  splits:
    train: {size: 32000, ranges: {extends: ships, replay: {}}}
    validation: 1008
    test: 5120
    phase4: {size: 4000, role: heldout, ranges: {extends: phase4, bearing_sigma_deg: 1}}
  digests:
    train: sha256:c99fcbdf9547e533e7180dc1e15e8bf55a68e3a6a587df5af9116273795d2e1f
    validation: sha256:62b5f36b0621e614935f815a8b8ac53a032c0fe4fb0febedf8a29d389df1d75d
    test: sha256:66b65acdb1520a83b3fce1c403ff90a3ab5c9d271550b59dfd6151c4824d4c37
    phase4: sha256:861009ea18f1f6368f74501524f0f63e74a9ac300524b340f25474ea7d2c7eea
feature_set: sightline
budget: {max_steps: 3000}
model_defaults: {batch_size: 32, mirror: true, fresh_scenarios: true, schedule: decay, clip_norm: 1}
models:
  parent:
    parent:
      record: ../../experiments/phase4-network/001-eea48180
      model: network
      weights_sha256: sha256:10b0aec259027f54fd4ac3d69d3b470b540ffd1d3dbeccba969b4297e0142a45
    frozen: true
  head-only: {parent: {model: parent}, train_scope: head-only, learning_rate: 0.005}
  full: {parent: {model: parent}, optimizer: muon, learning_rate: 0.004}
  fresh: {units: 64, dense_units: 64, head: mixture, optimizer: muon, learning_rate: 0.01}
estimators:
  imm: {kind: imm}
scoring:
  lost_at: any_time
  points: [final]
  headline: {range_pct: final, course_deg: final, speed_kt: final, gross_pct: final, cover90_pct: final}
evaluations:
  - split: test
  - split: phase4
