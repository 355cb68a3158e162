"""One busy thread, beside parked ones.

busy.py [DEPTH [PARKED [BUSY]]] [MARK]
"""

import contextvars
import sys
import threading

labels = contextvars.ContextVar("profile_labels")
numbers = [int(word) for word in sys.argv[1:] if word.isdigit()]
depth, parked, busy = numbers + [1, 0, 1][len(numbers) :]
sys.setrecursionlimit(depth + 100)
threading.stack_size(512 << 10)


def park(number):
    labels.set({"parked": number})
    threading.Event().wait()


def spin():
    while True:
        pass


def descend(levels):
    if levels > 1:
        descend(levels - 1)
    print("{}", flush=True)
    spin()


for number in range(parked):
    threading.Thread(target=park, args=(number,), name=f"parked-{number}", daemon=True).start()
for number in range(busy - 1):
    threading.Thread(target=spin, name=f"busy-{number}", daemon=True).start()
labels.set({"tenant": "acme"})
threading.stack_size(1 << 28)
deep = threading.Thread(target=descend, args=(depth,), name="deep")
descend(depth) if depth < 1000 else (deep.start(), deep.join())
