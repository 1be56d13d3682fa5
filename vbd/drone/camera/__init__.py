"""The camera model, lens calibration, and the pairing of videos and photos with their telemetry."""
