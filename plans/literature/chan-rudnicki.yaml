# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: chan-rudnicki
description: Bearings and frequency from a stationary observer (Chan and Rudnicki, 1992), with one tone and with three.
dataset:
  seed: 504
  splits:
    one-tone:
      size: 400
      ranges:
        kind: legs
        interval_s: 5
        duration_s: 1495  # 300 samples.
        score_from_s: 1400
        bearing_sigma_deg: 1  # An assumption.
        ownship: &observer {course_deg: 0, speed_kt: 0}
        # From (20, -1.8) km, north at 9 m/s.
        target: &target {range_km: 20.0808, bearing_deg: 95.1428, course_deg: 0, speed_kt: 17.4946}
        sensors:
          hull: &hull {frequency: {source_hz: 300, sigma_hz: 0.3}}
    three-tones:
      size: 400
      ranges:
        kind: legs
        interval_s: 5
        duration_s: 1495
        score_from_s: 1400
        bearing_sigma_deg: 1
        ownship: *observer
        target: *target
        sensors:
          hull: *hull
          second-tone: {bearings: false, frequency: {source_hz: 900, sigma_hz: 0.3}}
          third-tone: {bearings: false, frequency: {source_hz: 1500, sigma_hz: 0.3}}
  digests:
    one-tone: sha256:9a60a75a6d900a7b134bfb75f03375b684ea29ff4a9f642b6dbde9d499801c3e
    three-tones: sha256:512ed479fe6de7a82a9d55c8c0f085015e04a7614ad06ffa65076c33d4524c23
estimators:
  least-squares: {kind: least_squares}
  pseudolinear: {kind: pseudolinear}
scoring:
  headline: {x_m: final, y_m: final, position_m: final}
evaluations:
  - split: one-tone
  - split: three-tones
