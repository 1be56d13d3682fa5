"""Reading from HTTP servers and S3, with retries and quotas."""
