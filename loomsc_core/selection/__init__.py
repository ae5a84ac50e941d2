"""Selection of one clustering among the candidates. No comparison uses true labels."""
