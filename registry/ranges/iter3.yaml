# yaml-language-server: $schema=../../schemas/bearings/ranges.schema.json
schema_version: 1
description: Two turns across the line of sight, and a steady target.
extends: iter2
first_turn: across_line_of_sight
second_turn_after_s: [180, 300]
