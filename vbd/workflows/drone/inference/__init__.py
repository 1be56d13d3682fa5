"""Sharded inference: planning shards for each kind of input, running workers, and reading their results."""
