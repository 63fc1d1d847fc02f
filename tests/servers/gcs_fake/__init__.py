"""A fake of Google Cloud Storage, as far as the object_store crate uses it.

MinIO keeps the objects and does what GCS shares with S3: ranges, listings and multipart uploads.
The fake adds bearer tokens, generations, copies and batches of deletes. It follows what the crate
sends and expects, and has not been compared with the real service.
"""
