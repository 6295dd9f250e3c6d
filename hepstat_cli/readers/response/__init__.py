"""Response matrices, for unfolding: a template and a parameter of interest for each true bin."""
