# yaml-language-server: $schema=../../schemas/gate.schema.json
schema_version: 1
description: "Useful: range, course and speed are good enough to act on."
requires: G1
slice: sigma=1
roles:
  candidate: {causal: true}
  time_late: {optional: true}
checks:
  - {kind: absolute, of: [candidate, time_late], measure: range_pct, point: zig+300, below: 20}
  - {kind: absolute, of: [candidate, time_late], measure: course_deg, point: zig+300, below: 10}
  - {kind: absolute, of: [candidate, time_late], measure: speed_kt, point: zig+600, below: 1}
