# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: ship-network
description: The network that tma ships as `ship_network`, judged on ships that it never saw. Run `tma prepare ships` first.
dataset:
  seed: 1921
  ranges: ship-recordings
  splits:
    train: {size: 64000, ranges: {extends: ship-recordings, replay: {}}}
    validation: 4000
  digests:
    train: sha256:015c3a27c709855f3872b65486379422d97ca3b8305fae77abaedfae8639f9db
    validation: sha256:afdb9c78b853ba3584f95a5775b3df80c00f130759c8769045d7f54a44528d70
feature_set: steps
models:
  network:
    units: 96
    dense_units: 96
    mixing_layers: 2
    head: polar
    batch_size: 64
    length_bucketing: true
    mirror: true
    fresh_scenarios: true
    optimizer: muon
    learning_rate: 0.006
    schedule: decay
    clip_norm: 1
    train_seed: 1001
    budget: {max_steps: 15000}
scoring: {slice: all, points: [start+600, start+1200, final], range_edges_km: [0, 5, 10, 25, 100], lost_at: any_time}
evaluations:
  - split: validation
