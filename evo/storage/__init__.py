"""On-disk formats: the journal and the content-addressed blobs of a run, and the recording of a session."""
