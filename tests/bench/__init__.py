"""Howdah and its peers, timed in turn on the same data. The work is listed in `rows`."""
