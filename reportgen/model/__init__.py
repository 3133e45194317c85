"""The typed values that flow through the pipeline: Source, Capture, Digest, Cluster and Run."""
