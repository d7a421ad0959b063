"""Files, tables, and the typed records that stages pass on."""
