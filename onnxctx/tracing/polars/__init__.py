"""Stand-ins for polars' frames and series, on the same columns as pandas'."""
