# yaml-language-server: $schema=../../schemas/bearings/ranges.schema.json
schema_version: 1
description: leong-1-published with a random target, to train on.
extends: leong-1-published
kind: legs
target: {range_km: [2, 12], bearing_deg: [30, 130], course_deg: [0, 360], speed_kt: [1, 10]}
