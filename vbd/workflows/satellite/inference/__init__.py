"""The shards and workers of satellite inference, and the publication of their maps."""
