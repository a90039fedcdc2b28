# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: gravity-a
study: gravity_switch
description: The original gravity-switch experiment, with five models of matched size and updates.
iteration: gravity
dataset:
  seed: 801
  world: {gravity_axis: y, first_sign: random}
  splits:
    train:
      episodes: [{policy: sticky, count: 150}, {policy: mix, count: 300}]
    validation:
      episodes: [{policy: sticky, count: 15}, {policy: mix, count: 20}]
    probe:
      episodes:
        - {policy: sticky, count: 150}
        - {policy: mix, count: 500}
        - {policy: mix, count: 30, steps: 600}
        - {policy: sticky, count: 120, steps: 24}
  digests:
    train: sha256:8006cf4454a6df1d30541067022b853c8a3e4acfd23809eae0777d4c983aae5a
    validation: sha256:7962f589a8fd99812f7c9a3223c55d03696a803a9785fd50cbac65eb839153e6
    probe: sha256:7a4d848946e223056e8cc91eb75dc94c0e3566b8d82b4461aea938a57fb14cd6
vae:
  budget: {max_steps: 4000}
  learning_rate: 0.003
  schedule: decay
budget: {max_steps: 2500}
model_defaults:
  optimizer: muon
  learning_rate: 0.006
  schedule: decay
  clip_norm: 1
models:
  lstm: {model_kind: lstm, units: 128}
  lstm-no-action: {model_kind: lstm, units: 128, ablated_inputs: [action]}
  feed-forward: {model_kind: feed_forward, hidden_units: [288, 192]}
  transformer: {model_kind: transformer, context_rows: 128}
  transformer-32: {model_kind: transformer, context_rows: 32}
evaluations:
  - split: probe
  - split: probe
    gate: instruments
    roles: {recurrent: lstm, feed_forward: feed-forward, no_action: lstm-no-action}
