"""What the cells of a column mean: numbers, booleans, dates or categories."""
