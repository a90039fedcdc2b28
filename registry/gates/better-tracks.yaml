# yaml-language-server: $schema=../../schemas/gate.schema.json
schema_version: 1
description: For scenes of several targets. Is the candidate's error lower than the reference's, by the plan's margin?
defaults: {measures: [gospa_m], points: [all], margin: 0}
roles:
  candidate: {}
  reference: {}
checks:
  - {kind: ratio, of: candidate, against: reference, below: 1}
