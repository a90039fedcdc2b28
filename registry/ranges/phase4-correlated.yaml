# yaml-language-server: $schema=../../schemas/bearings/ranges.schema.json
schema_version: 1
description: phase4 with a bearing error that wanders.
extends: phase4
correlated_error:
  - {sigma_deg: 1, time_constant_s: 30}
  - {sigma_deg: 0.5, time_constant_s: 1200}
