"""Where the table is in a grid of text: its delimiter, its header and its last row."""
