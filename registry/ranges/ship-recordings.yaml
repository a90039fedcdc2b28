# yaml-language-server: $schema=../../schemas/bearings/ranges.schema.json
schema_version: 1
description: Real ships as recordings have them, at any range and with all kinds of sensor. Run `tma prepare ships` first.
extends: ships
interval_s: 5
longest_s: 10800
score_from_s: 300
min_speed_kt: 1
initial_range_km: [0.5, 50]
min_range_km: 0.2
ownship: {speed_kt: [3, 24], leg_s: [120, 1800], off_sight_line_deg: [0, 180], turn_rate_deg_s: [0.3, 3], real_share: 0.4}
bearing_sigma_deg: [0.2, 0.3, 0.4, 0.55, 0.75, 1, 1.5, 2.1, 3]
varied_sensor: {}
