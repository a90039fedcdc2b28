import math

import numpy as np

from tma.arrays import wrap_angle


def test_wrap_angle_maps_to_a_half_open_interval():
    angles_deg = np.array([-540, -181, -180, 0, 179, 180, 725, np.nan])
    np.testing.assert_array_equal(wrap_angle(angles_deg, 360), [-180, 179, -180, 0, 179, -180, 5, np.nan])
    assert wrap_angle(1e-20) == 1e-20 and wrap_angle(math.pi) == -math.pi
