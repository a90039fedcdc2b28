# yaml-language-server: $schema=../../schemas/gate.schema.json
schema_version: 1
description: The gate `better`, for a candidate that may read later rows. The reference should be allowed to as well.
defaults: {measures: [range_pct], points: [final], margin: 0}
roles:
  candidate: {}
  reference: {}
checks:
  - {kind: ratio, of: candidate, against: reference, below: 1}
  - {kind: difference, of: candidate, against: reference, measure: diverged_pct, at_most: 0, effect: caps}
