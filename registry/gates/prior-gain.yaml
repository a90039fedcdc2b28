# yaml-language-server: $schema=../../schemas/gate.schema.json
schema_version: 1
description: What a right prior should gain over least squares after one zig, with honest intervals.
slice: sigma=1
roles:
  candidate: {causal: true}
  classical: {causal: true}
checks:
  - {kind: ratio, of: candidate, against: classical, measure: range_pct, point: zig+300, at_most: 0.78}
  - {kind: ratio, of: candidate, against: classical, measure: course_deg, point: zig+300, at_most: 0.83}
  - {kind: ratio, of: candidate, against: classical, measure: gross_pct, point: zig+300, at_most: 0.25}
  - {kind: absolute, of: candidate, measure: cover90_pct, point: zig+300, within: [87, 93]}
