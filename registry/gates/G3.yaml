# yaml-language-server: $schema=../../schemas/gate.schema.json
schema_version: 1
description: "Parity: close to least squares, with fewer gross errors."
slice: sigma=1
roles:
  candidate: {causal: true}
  classical: {causal: true}
checks:
  - kind: ratio
    of: candidate
    against: classical
    measure: [range_pct.median, range_pct.p90, course_deg.median, course_deg.p90]
    point: zig+300
    below: 1.2
  - {kind: ratio, of: candidate, against: classical, measure: [speed_kt.median, speed_kt.p90], point: zig+600, below: 1.2}
  - {kind: difference, of: candidate, against: classical, measure: gross_pct, point: zig+300, below: 0}
