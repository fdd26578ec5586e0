"""A copy of a run in S3, GCS or another directory, which is written as the run goes."""
