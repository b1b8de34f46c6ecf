"""What a request must pass before the server looks at it."""

from hmac import compare_digest
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse, PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 2_000_000

_RESPONSE_HEADERS = [
    (b"content-security-policy", b"default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"),
    (b"referrer-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


class Guard:
    """Passes on requests whose path starts with the token, that name this machine and that come from its own page.

    The token is in the path, not in a cookie: a browser would send a cookie to every other port of the machine.
    """

    def __init__(self, app: ASGIApp, token: str, host_names: set[str]) -> None:
        self.app, self.token, self.host_names = app, token, {"localhost", *map(str.lower, host_names)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_RESPONSE_HEADERS]
            await send(message)

        answer = self.app
        if scope["type"] == "http" and (refusal := self._refusal(scope)):
            code, text = refusal
            # A person reads the answer to a GET, and the page that to a POST.
            answer = PlainTextResponse(text, code) if scope["method"] == "GET" else JSONResponse({"error": text}, code)
        await answer(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        host, length = headers.get("host", ""), headers.get("content-length", "0")
        if not self._is_this_machine(host):
            return 403, "This server does not answer to that host name. Use the link that `ncars review` printed."
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return 403, "Requests from other sites are refused."
        if not compare_digest(scope["path"].removeprefix("/").partition("/")[0].encode(), self.token.encode()):
            return 403, "This link is wrong or has been replaced. Open the one that `ncars review` printed."
        if "transfer-encoding" in headers:
            return 411, "A request must state its length."
        if not length.isdecimal() or int(length) > MAX_BODY_BYTES:
            return 413, f"A request may hold at most {MAX_BODY_BYTES:,} bytes."
        return None

    def _is_this_machine(self, host: str) -> bool:
        """Any port will do, for SSH tunnels; so will any address, as only a name can be re-pointed by another site."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self.host_names or bool(ip_address(name))
        except ValueError:
            return False
