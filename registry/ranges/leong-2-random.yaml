# yaml-language-server: $schema=../../schemas/bearings/ranges.schema.json
schema_version: 1
description: leong-2-published with a random target, to train on.
extends: leong-2-published
kind: legs
min_range_km: 0.05
target: {range_km: [4, 22], bearing_deg: [15, 75], course_deg: [180, 270], speed_kt: [8, 22]}
