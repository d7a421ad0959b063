"""The few operations of a training step that each device does in its own way."""
