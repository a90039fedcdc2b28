# yaml-language-server: $schema=../../schemas/bearings/ranges.schema.json
schema_version: 1
description: A slow target at 5 km (Leong, Arulampalam, Lamahewa and Abhayapala, IEEE Signal Processing Letters 21(5), 2014).
kind: legs
interval_s: 60
duration_s: 1920  # 33 bearings.
score_from_s: 960
bearing_sigma_deg: 1.5
process_noise_m2_s3: 9.0e-6
ownship:
  course_deg: 140
  speed_kt: 5
  legs:
    - {duration_s: 780, turn_deg: -30}
    - {duration_s: 60, turn_deg: -30}
    - {duration_s: 60, turn_deg: -30}
    - {duration_s: 60, turn_deg: -30}
target: {range_km: 4.99288, bearing_deg: 80.1981, course_deg: 220, speed_kt: 4}  # 4.92 km east and 0.85 km north.
prior:
  kind: about_truth
  range_sd_km: 2
  speed_sd_kt: 2
  course_sd_deg: 51.9615  # That is π / √12.
  course: towards_sensor
  min_range_km: 0.6
  min_speed_kt: 0.6
  moments: linearised
