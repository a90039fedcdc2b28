"""Processing of measurements that needs no model of the target.

noise           estimates a series' white noise.
outliers        detects outliers, from the values on both sides of each, or from a fit's residuals.
outlier_gating  rejects outliers causally. Networks were trained on its output, so its numbers must not change.
averaging       averages dense measurements.
"""
