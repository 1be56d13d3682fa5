"""Reviewing sites: candidates below the threshold, the review order, and verdicts."""
