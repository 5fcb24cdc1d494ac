"""Finding clips, and cutting training samples out of them."""
