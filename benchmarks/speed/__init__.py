"""`make bench`: vbd against its peers."""
