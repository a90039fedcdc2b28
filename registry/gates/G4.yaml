# yaml-language-server: $schema=../../schemas/gate.schema.json
schema_version: 1
description: "One turn: better than the IMM after the target turns, and still useful when it does not."
slice: sigma=1
needs: [manoeuvres]
roles:
  candidate: {causal: true}
  imm: {causal: true}
checks:
  - {kind: ratio, of: candidate, against: imm, measure: [range_pct, course_deg], point: turn+300, below: 1}
  - {kind: difference, of: candidate, against: imm, measure: gross_pct, point: turn+300, at_most: 0}
  - {kind: absolute, of: candidate, slice: steady, measure: range_pct, point: zig+300, below: 20}
  - {kind: absolute, of: candidate, slice: steady, measure: course_deg, point: zig+300, below: 10}
  - {kind: absolute, of: candidate, slice: steady, measure: speed_kt, point: zig+600, below: 1}
