# yaml-language-server: $schema=../../schemas/gate.schema.json
schema_version: 1
description: Accurate through manoeuvres, close to least squares before them, and with honest intervals.
slice: sigma=1
needs: [manoeuvres]
roles:
  candidate: {causal: true}
  classical: {causal: true}
checks:
  - {kind: absolute, of: candidate, measure: range_pct, point: tracking, at_most: 5.3}
  - {kind: absolute, of: candidate, measure: course_deg, point: tracking, at_most: 10.3}
  - {kind: absolute, of: candidate, measure: speed_kt, point: tracking, at_most: 0.72}
  - kind: ratio
    of: candidate
    against: classical
    slice: before-manoeuvre
    measure: [range_pct, course_deg, speed_kt]
    point: tracking
    at_most: 1.15
  - {kind: absolute, of: candidate, measure: cover90_pct, point: tracking, within: [87, 93]}
