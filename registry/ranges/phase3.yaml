# yaml-language-server: $schema=../../schemas/bearings/ranges.schema.json
schema_version: 1
description: Four targets in five turn once.
extends: iter3
manoeuvres:
  turn_count_odds: [0.2, 0.8]
  always_leave_room: true
