"""What observations may contain beyond the bearings of one sensor on ownship, in a plane.

Plan validation needs these names and must start quickly, so this module does not import NumPy.
"""

SENSORS = "sensors"  # There are several sensors, or one that is not on ownship, or the noise differs from row to row.
FREQUENCY = "frequency"
MEASUREMENTS = "measurements"  # Those of any other `MeasurementModel`, such as range or elevation.
HEIGHT = "height"  # The motion is in three dimensions.
ALL_CONTENTS = (SENSORS, FREQUENCY, MEASUREMENTS, HEIGHT)
MAX_TONES = 16

CONTENT_DESCRIPTIONS = {
    SENSORS: "sensors other than one on ownship",
    FREQUENCY: "frequency",
    MEASUREMENTS: "measurements other than bearing and frequency",
    HEIGHT: "motion in three dimensions",
}
