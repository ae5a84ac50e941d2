"""Which samples a fit works on: the distinct rows, and the landmarks among them."""
