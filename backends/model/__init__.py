"""The nouns, as frozen data. No I/O."""
