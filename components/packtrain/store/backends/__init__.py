"""What is particular to S3, web servers and local disks: retries, timeouts and errors."""
