"""Howdah and its peers, timed in turn on the same data. The work itself is in `rows`."""
