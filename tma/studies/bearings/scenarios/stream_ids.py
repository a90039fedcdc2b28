"""The IDs of a scenario's random streams. Every pin depends on them, so they must never change."""

GEOMETRY, SENSOR, WHITE_NOISE, CORRELATED_NOISE = range(4)  # Each further correlated term takes the next ID.
PLATFORM, BIAS, OUTLIERS, HEAVY_TAILS, FREQUENCY_NOISE, SOURCE_FREQUENCY, SHIP_ORDER = range(16, 23)
PROCESS_NOISE = 23  # 23 for x, 24 for y and 25 for z.
PRIOR = 32
MEASUREMENT_TIMES, VARIED_ERRORS = 33, 34
OWNSHIP_HEIGHT, TARGET_HEIGHT, PLATFORM_HEIGHT, VERTICAL_PRIOR, MEASUREMENT_NOISE, MEASUREMENT_DROPOUTS = range(35, 41)
