"""Decoding of videos, photos and orthophotos."""
