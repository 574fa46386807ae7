"""What every other package builds on. It knows no source, step or format by name."""
