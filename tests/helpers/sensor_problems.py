"""Problems with several sensors or frequency, for the tests of the simulator and of the estimators."""

ONE_LEG = {
    "kind": "legs",
    "duration_s": 1200,
    "score_from_s": 600,
    "ownship": {"course_deg": 20, "speed_kt": 8},
    "target": {"range_km": 5, "bearing_deg": 60, "course_deg": 230, "speed_kt": 12},
}
HULL = {"bearing_sigma_deg": 0.7}
BUOY = {"platform": {"range_km": 6, "bearing_deg": 150}, "bearing_sigma_deg": 2}
TONE = {"frequency": {"source_hz": 400, "sigma_hz": 0.02}}

WITH_BUOY = ONE_LEG | {"sensors": {"hull": HULL, "buoy": BUOY}}
WITH_FREQUENCY = ONE_LEG | {"sensors": {"hull": HULL | TONE}}
# Asynchronous sensors and two tones: one that two sensors measure, and one first measured after scoring starts.
MIXED = ONE_LEG | {
    "dropout_share": 0.1,
    "sensors": {
        "hull": HULL | TONE,
        "escort": TONE
        | {
            "platform": {
                "range_km": 3,
                "bearing_deg": 300,
                "speed_kt": 12,
                "legs": [{"duration_s": 500, "turn_deg": 60}],
            },
            "bearing_sigma_deg": 1.5,
            "interval_s": 30,
        },
        "hydrophone": {
            "platform": {"range_km": 4, "bearing_deg": 170},
            "bearings": False,
            "offset_s": 700,
            "frequency": {"source_hz": [90, 110], "sigma_hz": 0.01, "sound_speed_mps": 1480},
        },
    },
}

WITH_RANGE = ONE_LEG | {"sensors": {"radar": HULL | {"range": {"sigma_m": 30}}}}
# A climbing target, and a raised platform that measures everything but bearing, at its own times.
IN_THREE_DIMENSIONS = ONE_LEG | {
    "ownship": ONE_LEG["ownship"] | {"height_m": 200, "vertical_speed_mps": -0.1},
    "target": ONE_LEG["target"] | {"height_m": [1000, 2000], "vertical_speed_mps": [0.5, 1]},
    "sensors": {
        "camera": HULL | {"elevation": {"sigma_deg": 0.5}},
        "tower": TONE
        | {
            "platform": {"range_km": 4, "bearing_deg": 170, "height_m": 50},
            "bearings": False,
            "interval_s": 30,
            "range": {"sigma_m": 30},
            "elevation": {"sigma_deg": 0.2},
        },
    },
}
