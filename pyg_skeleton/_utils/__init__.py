"""Plumbing that knows nothing of skeletons. Only ``devices`` imports torch."""
