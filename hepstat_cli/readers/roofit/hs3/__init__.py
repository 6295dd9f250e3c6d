"""HS3, the HEP Statistics Serialization Standard, read into the graph that a RooFit workspace gives."""
