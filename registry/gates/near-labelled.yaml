# yaml-language-server: $schema=../../schemas/gate.schema.json
schema_version: 1
description: For scenes of several targets. Is the candidate nearly as good as if it had been told the labels?
roles:
  candidate: {}
  labelled: {}
checks:
  - {kind: ratio, of: candidate, against: labelled, measure: gospa_m, point: all, below: 1.1}
  - {kind: ratio, of: candidate, against: labelled, measure: track_count, point: all, below: 1.1}
  - {kind: absolute, of: candidate, measure: association_pct, point: all, within: [90, 100]}
  - {kind: absolute, of: candidate, measure: cover90_pct, point: all, within: [83, 95]}
