"""CSV and JSON Lines files.

Here a *cell* is one value in a file, as in a spreadsheet. `files` samples the start of each file to find its layout,
and `roles` chooses each column's type. `reader` then turns bytes into blocks of lines, cells, and typed batches.
"""
