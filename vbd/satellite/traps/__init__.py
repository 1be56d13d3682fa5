"""Parsing of trap tables, and of other tables of positions and dates."""
