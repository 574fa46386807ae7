"""Changes to records. Each module here is a config key, and exports `TRANSFORM`."""
