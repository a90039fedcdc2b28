# yaml-language-server: $schema=../../schemas/gate.schema.json
schema_version: 1
description: "Signal: the networks learn from the bearings, and from nothing else."
roles:
  candidate: {causal: true, description: The causal network.}
  time_late: {optional: true, description: Its twin that also reads later bearings.}
  shuffled: {description: The candidate trained on shuffled labels.}
  naive: {}
  candidate_control: {optional: true, causal: true}
  time_late_control: {optional: true}
checks:
  - {kind: ratio, of: [candidate, time_late], against: naive, measure: range_pct, point: zig+300, below: 0.5}
  - {kind: ratio, of: shuffled, against: naive, measure: range_pct, point: zig+300, within: [0.9, 1.1]}
  # A network that sees more should do no worse. If it does, something is wrong with the training.
  - kind: ratio
    of: time_late
    against: candidate
    measure: range_pct
    point: curve
    min_scenarios: 500
    at_most: 1.05
    effect: caps
  - {kind: ratio, of: candidate, against: candidate_control, measure: range_pct, point: zig+300, below: 1, effect: reports}
  - {kind: ratio, of: time_late, against: time_late_control, measure: range_pct, point: zig+300, below: 1, effect: reports}
  - {kind: ratio, of: shuffled, against: naive, measure: course_deg, point: zig+300, within: [0.9, 1.1], effect: reports}
