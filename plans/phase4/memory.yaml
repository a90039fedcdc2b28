# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: p4-memory
description: An LSTM against transformers of matched size and updates, and when each notices that the target has turned.
iteration: phase4
dataset:
  seed: 212
  ranges: phase4
  splits: {train: 32000, validation: 500, probe: 3000}
  digests:
    train: sha256:ecfd8110679cc2a251b8889d7377c9d58ef4aa8f42e2d87ff10cb9aa7eae83c4
    validation: sha256:ab094f60848a94ed001c4ea67634a1df15f52734c1b13de7b96dd1e8f5392e04
    probe: sha256:1b08b56511566a37e5393f6fa43c366f72c3c56da0a0052190c81186f40562d9
feature_set: sightline
budget: {max_steps: 4000}
model_defaults:
  dense_units: 64
  width: 48
  inner_width: 128
  head: laplace
  batch_size: 32
  length_bucketing: true
  fresh_scenarios: true
  optimizer: muon
  learning_rate: 0.008
  schedule: decay
  clip_norm: 1
models:
  lstm: {model_kind: instantaneous, units: 96}
  transformer: {model_kind: transformer, context_rows: 360}
  transformer-short: {model_kind: transformer, context_rows: 18}
  feed-forward: {model_kind: feed_forward, hidden_units: [384, 96]}
evaluations:
  - split: probe
memory:
  split: probe
  models: [lstm, transformer, transformer-short, feed-forward]
