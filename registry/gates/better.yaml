# yaml-language-server: $schema=../../schemas/gate.schema.json
schema_version: 1
description: The candidate beats the reference, on the measures, points and margin that the plan names.
defaults: {measures: [range_pct], points: [final], margin: 0}
roles:
  candidate: {causal: true}
  reference: {}
checks:
  - {kind: ratio, of: candidate, against: reference, below: 1}
  # RMS errors leave diverged runs out, so an estimator must not win by giving up on the hard ones.
  - {kind: difference, of: candidate, against: reference, measure: diverged_pct, at_most: 0, effect: caps}
