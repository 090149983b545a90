"""A page as a reply."""

from fastapi import Request, Response

# The pages need no script at all, so none can run, whatever a name or an id holds.
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; "
    "frame-ancestors 'none'",
    "Cache-Control": "no-store",
}


def html(content: str, status: int = 200) -> Response:
    return Response(content, status, _HEADERS, "text/html")


def is_from_a_browser(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "")
