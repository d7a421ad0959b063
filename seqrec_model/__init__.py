"""The next-track model: tensors in, tensors out."""
