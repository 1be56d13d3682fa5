"""Site identity, visit planning and change detection between surveys."""
