"""Reaches a bucket with AWS's own client, and reads files with DuckDB.

files.py put ENDPOINT KEY FILE
files.py get ENDPOINT PREFIX FOLDER     copies all objects below a prefix
files.py query SQL                      prints each row, with | between its columns
"""

import sys
from pathlib import Path
from typing import Any

BUCKET = "leat"


def client(endpoint: str) -> Any:
    import botocore.session

    key = {"aws_access_key_id": "leat-test", "aws_secret_access_key": "minio-secret"}
    return botocore.session.get_session().create_client("s3", "us-east-1", endpoint_url=endpoint, **key)


def put(endpoint: str, key: str, file: str) -> None:
    client(endpoint).put_object(Bucket=BUCKET, Key=key, Body=Path(file).read_bytes())


def get(endpoint: str, prefix: str, folder: str) -> None:
    s3 = client(endpoint)
    for page in s3.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=f"{prefix}/"):
        for key in (found["Key"] for found in page.get("Contents", [])):
            path = Path(folder, key.removeprefix(f"{prefix}/"))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(s3.get_object(Bucket=BUCKET, Key=key)["Body"].read())


def query(sql: str) -> None:
    import duckdb

    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.sql("SET TimeZone = 'UTC'")
    for row in database.sql(sql).select("COLUMNS(*)::VARCHAR").fetchall():
        print("|".join("NULL" if cell is None else cell for cell in row))


if __name__ == "__main__":
    commands: dict[str, Any] = {"put": put, "get": get, "query": query}
    commands[sys.argv[1]](*sys.argv[2:])
