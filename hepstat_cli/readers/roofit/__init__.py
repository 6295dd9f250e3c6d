"""RooFit workspaces and HS3 JSON, read without ROOT."""
