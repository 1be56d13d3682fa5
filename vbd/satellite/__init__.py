"""The satellite pipeline: from trap catches and Sentinel-2 scenes to a risk map."""
