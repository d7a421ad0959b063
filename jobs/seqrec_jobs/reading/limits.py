"""What the reader refuses to go past. docs/your-data.md states the same figures."""

MAX_ID_CHARS = 1024
MAX_ROW_CHARS = 1_000_000
MAX_REQUEST_CHARS = 16_000_000
MAX_DEPTH = 64
MAX_COLUMNS = 2000
MAX_PLAY_MS = 24 * 3600 * 1000
HEADER_LINES = 50
"""The header of a table is among this many first lines."""
SHOWN_CHARS = 200
"""A rejected row keeps this much of each value."""
