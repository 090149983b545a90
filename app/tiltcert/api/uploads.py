"""A file as the request's body: raw, or as the multipart field `file`."""

import io
from typing import Annotated, Any

from fastapi import Depends, Request
from starlette.datastructures import UploadFile

from tiltcert.api.access import within
from tiltcert.core import limits
from tiltcert.core.errors import TiltcertError

_BINARY = {"type": "string", "format": "binary"}
FILE_TYPES = {
    "multipart/form-data": {"schema": {"type": "object", "properties": {"file": _BINARY}, "required": ["file"]}},
    "application/octet-stream": {"schema": _BINARY},
}
ROWS = {"type": "array", "items": {"type": "object"}}


def file_body() -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": FILE_TYPES}}


def table_body(*example: dict[str, Any]) -> dict[str, Any]:
    lines = [example[0], *(map(str, row.values()) for row in example)]
    content = {
        "application/json": {"schema": ROWS, "example": list(example)},
        "text/csv": {"schema": {"type": "string"}, "example": "\n".join(map(",".join, lines))},
    }
    return {
        "requestBody": {
            "required": True,
            "description": "JSON, CSV, TSV, XLSX or Parquet.",
            "content": content | FILE_TYPES,
        }
    }


async def read_upload(request: Request) -> bytes:
    is_form = request.headers.get("content-type", "").lower().startswith("multipart/form-data")
    request = within(request, limits.BODY_BYTES)
    if is_form:
        async with request.form() as form:
            if len(form.multi_items()) != 1 or not isinstance(file := form.get("file"), UploadFile):
                why = "A multipart body holds one field: the upload, named `file`. Options go in the query string."
                raise TiltcertError("invalid-request", why)
            return await file.read()
    body = io.BytesIO()  # whose value is handed over without the copy that joining chunks would make
    async for chunk in request.stream():
        body.write(chunk)
    return body.getvalue()


Upload = Annotated[bytes, Depends(read_upload)]
