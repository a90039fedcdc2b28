# yaml-language-server: $schema=../../../schemas/scenes/scene.schema.json
schema_version: 1
description: Four real ships within 60° of one bearing, seen from ownship among clutter. Run `tma prepare ships` first.
ranges: ships
target_count: 4
spread_deg: 60
sensors:
  - {bearing_sigma_deg: 1, detection_probability: 0.8, clutter_per_scan: 2}
