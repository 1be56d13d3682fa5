"""Distributed execution of shards, trainings and grid searches, on Ray or in child processes."""
