"""The typed values that flow through the pipeline: Source, Capture, Digest, Job and Run."""
