"""A small shop server with three endpoints of different cost. Standard library only.

All that it does for stillframe is to set the context variable `profile_labels`.
Run it as `python shop.py [PORT]`.
"""

import contextvars
import difflib
import hashlib
import json
import secrets
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

labels: contextvars.ContextVar[dict[str, str]] = contextvars.ContextVar("profile_labels")

PRODUCTS = [f"{colour} {thing}" for colour in ("red", "green", "blue") for thing in ("kettle", "lamp", "chair")] * 12


def best_discount(prices: list[int], budget: int) -> int:
    best = [0] * (budget + 1)
    for price in prices:
        for left in range(budget, price - 1, -1):
            best[left] = max(best[left], best[left - price] + price // 3)
    return best[budget]


def sign_receipt(tenant: str) -> str:
    return hashlib.pbkdf2_hmac("sha256", b"receipt", tenant.encode(), 8000).hex()


def checkout(tenant: str) -> object:
    basket = list(range(20, 120 if tenant == "acme" else 40))
    return {"discount": best_discount(basket, 600), "receipt": sign_receipt(tenant)}


def search(tenant: str) -> object:
    return difflib.get_close_matches("gren kettel", PRODUCTS, cutoff=0.3)


def health(tenant: str) -> object:
    return {"stock": sum(range(20_000))}


ROUTES = {"/checkout": checkout, "/search": search, "/health": health}


class Shop(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        url = urlsplit(self.path)
        if url.path not in ROUTES:
            self.send_error(404)
            return
        tenant = parse_qs(url.query).get("tenant", ["guest"])[0]
        token = labels.set({"endpoint": url.path, "tenant": tenant, "trace_id": secrets.token_hex(16)})
        try:
            body = json.dumps(ROUTES[url.path](tenant)).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
        finally:
            labels.reset(token)

    def log_message(self, format: str, *args: object) -> None:
        pass


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 0), Shop)
    print(server.server_port, flush=True)
    server.serve_forever()
