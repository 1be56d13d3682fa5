"""Improving a trained detector with the verdicts of its scans."""
