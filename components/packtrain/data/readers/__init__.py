"""From a file's bytes to its rows: JSON, CSV, Parquet and XML."""
