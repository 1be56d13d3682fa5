"""From detections to sites on the map: triangulation of tubes, clustering across passes, and ground coverage."""
