# yaml-language-server: $schema=../../schemas/gate.schema.json
schema_version: 1
description: "Tracking: better than the IMM overall, and about as good once the target has settled."
slice: sigma=1
confidence: 0.975
needs: [manoeuvres]
roles:
  candidate: {causal: true}
  imm: {causal: true}
checks:
  - {kind: ratio, of: candidate, against: imm, measure: [range_pct, course_deg], point: tracking, below: 1}
  - {kind: ratio, of: candidate, against: imm, measure: [range_pct, course_deg, speed_kt], point: settled, below: 1.1}
