"""Memory that NumPy and gevent hold."""

import sys

import gevent
import numpy
from weighing import say

matrix = numpy.ones((1000, 500))
views = [matrix[10:], matrix.T, matrix.reshape(-1)]
window = numpy.ones(3_000_000, numpy.int16)[5:10]
columns = numpy.ones((300, 1, 1000), numpy.float32, order="F")
objects = numpy.array([bytes(10_000) for _ in range(200)], object)


def wait():
    payload = bytes(3_000_000)
    gevent.sleep(1000)
    return payload


parked = gevent.spawn(wait)
gevent.spawn(wait)  # only the C of gevent's timer refers to this one
gevent.sleep(0)
say()
sys.stdin.read()
