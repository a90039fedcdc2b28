# yaml-language-server: $schema=../../schemas/bearings/ranges.schema.json
schema_version: 1
description: The bearings-only example of Hartikainen, Solin and Särkkä's EKF/UKF toolbox, with its units read as metres and seconds.
# Ownship is the sensor at (−1, −2), and time 0 is the first bearing, one step after the target leaves (0, 0).
kind: legs
interval_s: 0.01
duration_s: 4.99
score_from_s: 0
min_range_km: 0
bearing_sigma_deg: 2.864789  # 0.05 rad
ownship: {course_deg: 0, speed_kt: 0, legs: []}
sensors:
  first: {}
  second: {platform: {range_km: 0.00360555, bearing_deg: 33.6901}}  # At (1, 1).
target:
  range_km: 0.00224056
  bearing_deg: 26.7938
  course_deg: 90
  speed_kt: 1.943844  # 1 m/s
  legs:
    - {duration_s: 0.48, turn_deg: 90, turn_rate_deg_s: 176.4706}
    - {duration_s: 0.99, turn_deg: 90, turn_rate_deg_s: 176.4706}
    - {duration_s: 0.99, turn_deg: 90, turn_rate_deg_s: 176.4706}
# At (0, 0) and at rest, with the variances 0.1 m² and 10 m²/s².
prior: {kind: cartesian, east_km: 0.001, north_km: 0.002, position_sd_km: 0.000316228, velocity_sd_kt: 6.14696}
