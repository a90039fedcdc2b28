"""The filters' default noise. Plan validation imports this module, so it imports neither NumPy nor Numba."""

FALLBACK_PROCESS_NOISE_M2_S3 = 1e-5
# The original study's tuning of the EKF for a manoeuvring target. These were its defaults up to release 0.2.
STUDY_EKF_TUNING = {"acceleration_mps2": 0.03, "noise_inflation": 8}


def resolve_process_noise(filter_m2_s3: float | None, problem_m2_s3: float) -> float:
    """Return the filter's own setting, or else the problem's process noise, or the fallback if that is 0."""
    return (problem_m2_s3 or FALLBACK_PROCESS_NOISE_M2_S3) if filter_m2_s3 is None else filter_m2_s3
