# yaml-language-server: $schema=../../schemas/bearings/ranges.schema.json
schema_version: 1
description: Longer runs, up to three target turns and a change of speed.
extends: iter3
samples: [120, 360]
manoeuvres:
  turn_count_odds: [0.2, 0.3, 0.3, 0.2]
  speed_change_odds: 0.3
