"""The components that use no imagery, the fitting of blends, and their explanations."""
