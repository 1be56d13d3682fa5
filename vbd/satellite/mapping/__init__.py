"""Risk maps of an area, their zonal statistics, and suggested trap positions."""
