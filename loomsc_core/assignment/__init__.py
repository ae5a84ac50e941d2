"""From the clustering of the landmarks to a factor row and a label for every distinct sample."""
