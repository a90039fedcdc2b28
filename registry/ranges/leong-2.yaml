# yaml-language-server: $schema=../../schemas/bearings/ranges.schema.json
schema_version: 1
description: A fast target that passes close. It is leong-2-published with one bearing fewer and another prior, and is kept for the plans that pin it.
kind: legs
interval_s: 60
duration_s: 1740
score_from_s: 960
bearing_sigma_deg: 2
process_noise_m2_s3: 9.0e-6
ownship:
  course_deg: 280
  speed_kt: 5
  legs:
    - {duration_s: 900, turn_deg: -134}
target: {range_km: 10.001, bearing_deg: 45.1552, course_deg: 224.6, speed_kt: 15}  # 7.0909 km east and 7.0526 km north.
prior: {kind: about_truth, range_sd_km: 4, speed_sd_kt: 2, course_sd_deg: 51.9615}  # That is π / √12.
