"""Microsoft's Data Lake SDK as a command, to write what Howdah reads and to read what it wrote."""

import sys
from pathlib import Path

from azure.core.exceptions import AzureError
from azure.storage.filedatalake import FileSystemClient

USAGE = "usage: put NAME FILE | get NAME | permissions NAME"


def main(endpoint: str, account: str, key: str, filesystem: str, *arguments: str) -> None:
    credential = {"account_name": account, "account_key": key}
    client = FileSystemClient(endpoint, filesystem, credential, retry_total=0)
    match arguments:
        case ["put", name, file]:
            target = client.create_file(name)
            target.upload_data(Path(file).read_bytes(), overwrite=True)
        case ["get", name]:
            sys.stdout.buffer.write(client.get_file_client(name).download_file().readall())
        case ["permissions", name]:
            print(client.get_file_client(name).get_access_control()["permissions"])
        case _:
            sys.exit(USAGE)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except AzureError as error:
        sys.exit(str(error))
