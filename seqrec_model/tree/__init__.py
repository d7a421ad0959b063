"""The binary tree whose leaves are tracks."""
