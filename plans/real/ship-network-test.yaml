# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: ship-network-test
description: The shipped network over its whole domain, on ships that it never saw. Run `tma prepare ships` first.
dataset:
  seed: 2022
  ranges: ship-recordings
  splits: {test: 600}
  digests:
    test: sha256:428bd9d9143a0fdbb6947806e7d2fe1673016a98084a18224f36f61f343f534e
estimators:
  ship-network: {kind: ship_network}
  adaptive: {kind: adaptive, initial_range_km: [0.5, 50]}  # Unlike the network, it is also told the white noise.
  imm: {kind: imm}
scoring: {slice: all, points: [start+600, start+1200, final], range_edges_km: [0, 5, 10, 25, 100], lost_at: any_time}
evaluations:
  - split: test
  - split: test
    gate: better
    roles: {candidate: ship-network, reference: adaptive}
    measures: [range_pct, course_deg, speed_kt]
