"""Flight logs: subtitles, CSV tables and embedded metadata tracks, each parsed to a `FlightLog`."""
