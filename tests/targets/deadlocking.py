"""Two threads deadlock at the first line of input. With `busy`, they take the locks in both orders, and never do."""

import sys
import threading
import time

accounts, stock, turn = threading.RLock(), threading.RLock(), threading.RLock()
both = threading.Barrier(2)


def pay():
    with accounts:
        both.wait()
        stock.acquire()


def refund():
    with stock:
        both.wait()
        accounts.acquire()


def contend(first, second):
    while True:
        with turn, first, second:
            time.sleep(0.003)
        with first:
            time.sleep(0.003)


print(0, flush=True)
if "busy" in sys.argv:
    for locks in (accounts, stock), (stock, accounts):
        threading.Thread(target=contend, args=locks, daemon=True).start()
else:
    input()
    for each in pay, refund:
        threading.Thread(target=each, name=each.__name__, daemon=True).start()
    print(1, flush=True)
sys.stdin.read()
