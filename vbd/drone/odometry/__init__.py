"""Visual odometry: frame sampling, image registration, and camera poses from image motion and GPS.

Points are complex numbers. A *ground point* is in the normalized ground coordinates of `camera.pinhole`, whose unit is
the camera height. A *sample index* is a row of `SampledFrames`, and a *frame* is a frame number of the video.
"""
