"""Microsoft's Blob SDK as a command, to write what Howdah reads and to read what it wrote."""

import json
import sys
from pathlib import Path

from azure.core.exceptions import AzureError
from azure.storage.blob import BlobType, ContainerClient

USAGE = """\
usage: put NAME FILE [KEY=VALUE...] | put-blocks NAME FILE | put-append-blob NAME FILE
       stage NAME BLOCK-ID | restage NAME | tag NAME [KEY=VALUE...]
       get NAME | metadata NAME | list [PREFIX]"""


def main(endpoint: str, account: str, key: str, container: str, *arguments: str) -> None:
    def connect(single_put: int = 5000 << 20) -> ContainerClient:
        credential = {"account_name": account, "account_key": key}
        return ContainerClient(
            endpoint, container, credential, max_single_put_size=single_put, retry_total=0
        )

    match arguments:
        case ["put", name, file, *pairs]:
            metadata = dict(pair.split("=", 1) for pair in pairs)
            connect().upload_blob(name, Path(file).read_bytes(), metadata=metadata, overwrite=True)
        case ["put-blocks", name, file]:
            connect(single_put=0).upload_blob(name, Path(file).read_bytes(), overwrite=True)
        case ["put-append-blob", name, file]:
            blob = connect().get_blob_client(name)
            blob.create_append_blob()
            blob.upload_blob(Path(file).read_bytes(), BlobType.APPENDBLOB)
        case ["stage", name, block_id]:
            connect().get_blob_client(name).stage_block(block_id, b"never committed")
        case ["restage", name]:
            blob = connect().get_blob_client(name)
            for block in blob.get_block_list()[0]:
                blob.stage_block(block.id, b"never committed")
        case ["tag", name, *pairs]:
            blob = connect().get_blob_client(name)
            if pairs:
                blob.set_blob_tags(dict(pair.split("=", 1) for pair in pairs))
            print(json.dumps(blob.get_blob_tags()))
        case ["get", name]:
            sys.stdout.buffer.writelines(connect().download_blob(name).chunks())
        case ["metadata", name]:
            print(json.dumps(connect().get_blob_client(name).get_blob_properties().metadata))
        case ["list", *prefix] if len(prefix) <= 1:
            blobs = connect().list_blobs("".join(prefix) or None, include=["metadata"])
            rows = [{"name": b.name, "size": b.size, "metadata": b.metadata or {}} for b in blobs]
            print(json.dumps(rows))
        case _:
            sys.exit(USAGE)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except AzureError as error:
        sys.exit(str(error))
