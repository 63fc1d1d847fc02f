"""A fake of Azure Data Lake Storage: Gen2's DFS API, Gen1's WebHDFS, and the token service.

It follows Microsoft's REST reference and the traffic that Microsoft recorded for the tests of its
SDKs. A comment says "assumed" where neither settles a point. Files are kept in memory, and modes
are stored but not enforced. `servers.test_adls` runs Microsoft's and Hadoop's clients against it.
"""
