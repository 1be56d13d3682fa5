"""File access and generic file formats, for local disks, zip archives, HTTP servers and S3."""
