"""A turn becomes the jobs that remember it: redacted, cut and filtered."""
