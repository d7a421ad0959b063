"""Ranks the network's best tracks together with what counts and history suggest."""
