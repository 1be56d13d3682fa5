"""Human-readable results: HTML reports, plots and visit lists."""
