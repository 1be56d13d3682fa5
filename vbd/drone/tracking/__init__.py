"""Tracking by detection: motion models, and the assignment of per-frame detections to tubes."""
