"""Functions on tensors, tuned for one back end. Each has a plain twin in the tests."""
