"""Read listening logs, the tracks file and request files as people have them.

sources -> tables (text, delimited, json_records) -> mapping (layouts) -> query (values) -> plays
which files   rows and columns                       what they mean       typed and judged
"""
