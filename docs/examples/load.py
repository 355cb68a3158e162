"""Send requests to the shop on this machine for a while.

python load.py PORT SECONDS
"""

import random
import sys
import time
from http.client import HTTPConnection

port, end = int(sys.argv[1]), time.monotonic() + float(sys.argv[2])
while time.monotonic() < end:
    endpoint = random.choice(["/checkout", "/search", "/health"])
    tenant = random.choice(["acme", "globex", "initech"])
    connection = HTTPConnection("127.0.0.1", port, timeout=10)
    try:
        connection.request("GET", f"{endpoint}?tenant={tenant}")
        connection.getresponse().read()
    except ConnectionError:  # the shop is not up yet, or has closed
        time.sleep(0.1)
    connection.close()
