"""The statistics: arrays in, arrays out, no I/O. More is always better here; callers orient the data."""
