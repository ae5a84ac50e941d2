"""From factor rows to clusters: affinities, eigensolvers and partitions."""
