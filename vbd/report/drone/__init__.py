"""Reports, plots and visit lists of the drone pipeline."""
