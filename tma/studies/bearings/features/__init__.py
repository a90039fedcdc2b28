"""Feature sets: the conversion of observations to network inputs."""
