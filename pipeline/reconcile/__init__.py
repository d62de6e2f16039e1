"""Whether a fact is new, a duplicate, a replacement or a conflict."""
