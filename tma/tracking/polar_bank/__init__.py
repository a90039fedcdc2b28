"""Banks of Kalman filters in polar coordinates."""
