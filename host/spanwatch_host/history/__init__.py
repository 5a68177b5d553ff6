"""Each mode of a structure over the years, from an archive of recordings."""
