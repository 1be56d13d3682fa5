"""The drone pipeline: from video, photos and orthophotos to geolocated breeding sites."""
