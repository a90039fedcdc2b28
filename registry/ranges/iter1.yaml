# yaml-language-server: $schema=../../schemas/bearings/ranges.schema.json
schema_version: 1
description: One instant turn, a steady target and clean bearings.
samples: [60, 240]
ownship_speed_kt: [5, 15]
first_turn_at: [0.4, 0.6]
first_turn: either_side
turn_deg: [30, 90]
initial_range_km: [2, 20]
heldout_range_km: [20, 30]
target_speed_kt: [3, 20]
bearing_sigma_deg: 0.5
