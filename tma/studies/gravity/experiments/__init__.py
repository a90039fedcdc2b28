"""The experiments that run on each subject. Each yields `MetricSample`s."""
