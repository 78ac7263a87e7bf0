"""Stores and loads `OrderImport.upload` in chunks.

Through the ORM, the whole value would be in memory several times, in hexadecimal.
"""

import gzip
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from tempfile import TemporaryFile
from typing import IO, BinaryIO

from django.db import connection, transaction

from bookstore.models import OrderImport

CHUNK_SIZE = 2**22
TABLE = OrderImport._meta.db_table


def save_with_upload(job: OrderImport, file: IO[bytes]) -> None:
    with TemporaryFile() as compressed, transaction.atomic(), connection.cursor() as cursor:
        with gzip.GzipFile("", "wb", compresslevel=1, fileobj=compressed) as writer:
            shutil.copyfileobj(file, writer)
        compressed.seek(0)
        # Appending to a column rewrites its value, so the chunks are joined in a large object.
        cursor.execute("SELECT lo_create(0)")
        (object_id,) = cursor.fetchone()
        for index, chunk in enumerate(iter(lambda: compressed.read(CHUNK_SIZE), b"")):
            cursor.execute("SELECT lo_put(%s, %s, %s)", [object_id, index * CHUNK_SIZE, chunk])
        job.save()
        statement = f"UPDATE {TABLE} SET upload = lo_get(%s) WHERE id = %s"
        cursor.execute(statement, [object_id, job.pk])
        cursor.execute("SELECT lo_unlink(%s)", [object_id])


@contextmanager
def open_upload(job: OrderImport) -> Iterator[BinaryIO]:
    """Yield the uploaded file, which is empty if the upload has been deleted."""
    query = f"SELECT substr(upload, %s, %s) FROM {TABLE} WHERE id = %s"
    with TemporaryFile() as file:
        with TemporaryFile() as compressed, connection.cursor() as cursor:
            for offset in count(1, CHUNK_SIZE):
                cursor.execute(query, [offset, CHUNK_SIZE, job.pk])
                if not compressed.write(cursor.fetchone()[0] or b""):
                    break
            compressed.seek(0)
            with gzip.GzipFile(mode="rb", fileobj=compressed) as reader:
                shutil.copyfileobj(reader, file)
        yield file
