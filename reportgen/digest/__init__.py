"""From a rank's raw events to its digest, in workers and through the cache."""
