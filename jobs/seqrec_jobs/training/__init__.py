"""The stages from the tree to promotion, and the model registry."""
