# yaml-language-server: $schema=../../schemas/bearings/ranges.schema.json
schema_version: 1
description: One gradual turn, a steady target, and noisier bearings with dropouts.
extends: iter1
turn_rate_deg_s: [0.5, 3]
bearing_sigma_deg: [1, 2]
dropout_share: [0, 0.1]
