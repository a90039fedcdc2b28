# yaml-language-server: $schema=../../schemas/bearings/ranges.schema.json
schema_version: 1
description: two-sensors with a random target, to train on.
extends: two-sensors
kind: legs
target:
  range_km: [0.0017, 0.0028]
  bearing_deg: [13, 41]
  course_deg: [0, 360]
  speed_kt: [1, 3]
  legs:
    - {duration_s: [0.2, 0.8], turn_deg: [-120, 120], turn_rate_deg_s: [120, 240]}
    - {duration_s: [0.5, 1.5], turn_deg: [-120, 120], turn_rate_deg_s: [120, 240]}
    - {duration_s: [0.5, 1.5], turn_deg: [-120, 120], turn_rate_deg_s: [120, 240]}
