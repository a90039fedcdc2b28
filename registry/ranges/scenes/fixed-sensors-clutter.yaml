# yaml-language-server: $schema=../../../schemas/scenes/scene.schema.json
schema_version: 1
description: Four simulated ships that appear, turn and disappear among three fixed sensors, each facing the centre.
ranges: {extends: phase4, samples: [241, 241], initial_range_km: [2, 5]}
target_count: 4
spread_deg: 180
appear_at: [0, 0.3]
disappear_at: [0.7, 1]
sensors:
  - {position_km: [0, -8], field_of_view_deg: [270, 90], clutter_per_scan: 1}
  - {position_km: [-7, 4], field_of_view_deg: [30, 210], clutter_per_scan: 1}
  - {position_km: [7, 4], field_of_view_deg: [150, 330], clutter_per_scan: 1}
