"""The visit lists as a workbook, KML and a GeoPackage, and the reader of their completed copies."""
