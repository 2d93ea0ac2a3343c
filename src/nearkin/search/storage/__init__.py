"""An index in a file, with the cache of its tree."""
