"""CSV downloads, and escaping against formula injection."""

from collections.abc import AsyncIterator, Generator

from asgiref.sync import sync_to_async
from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest, StreamingHttpResponse
from django.utils.http import content_disposition_header

# A cell that starts with one of these is read as a formula. An apostrophe keeps it text.
FORMULA_PREFIXES = tuple("=+-@\t\r\n＝＋－＠")


def escape_cell(cell: str) -> str:
    return f"'{cell}" if cell.startswith(FORMULA_PREFIXES) else cell


def escape_cell_in_sql(expression: str) -> str:
    codes = ",".join(str(ord(prefix)) for prefix in FORMULA_PREFIXES)
    return (
        f"CASE WHEN ascii({expression}) IN ({codes}) THEN '''' || {expression} "
        f"ELSE NULLIF({expression}, '') END"
    )


def stream_download(
    request: HttpRequest, filename: str, chunks: Generator[bytes]
) -> StreamingHttpResponse:
    """Stream `chunks`. Each should be large, because it costs a thread switch."""
    # Django buffers the body if the iterator is sync under ASGI, or async under WSGI.
    return StreamingHttpResponse(
        _iterate_async(chunks) if isinstance(request, ASGIRequest) else chunks,
        content_type="text/csv; charset=utf-8",
        headers={"Content-Disposition": content_disposition_header(True, filename)},
    )


async def _iterate_async(chunks: Generator[bytes]) -> AsyncIterator[bytes]:
    try:
        while (chunk := await sync_to_async(lambda: next(chunks, None))()) is not None:
            yield chunk
    finally:
        await sync_to_async(chunks.close)()
