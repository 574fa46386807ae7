"""make for ML datasets. What this module and `datakiln.clrs` export is public."""
