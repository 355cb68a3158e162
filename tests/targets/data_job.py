"""A batch job on pandas, Arrow and lxml: data_job.py ORDERS. It prints its time, and how far its peak rose."""

import io
import json
import sys
import time

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from lxml import etree


def status(name):
    with open("/proc/self/status") as lines:
        return next(1024 * int(line.split()[1]) for line in lines if line.startswith(name))


def parse_feed(count):
    orders = (
        f'<order id="{n}" region="r{n % 50}"><sku>item-{n % 9973}</sku><n>{n % 7}</n></order>' for n in range(count)
    )
    return etree.fromstring(f"<feed>{''.join(orders)}</feed>")


def to_frame(feed):
    rows = [(int(each.get("id")), each.get("region"), each[0].text, int(each[1].text)) for each in feed]
    return pd.DataFrame(rows, columns=["id", "region", "sku", "n"])


def simulate(orders):
    return pd.DataFrame(np.random.default_rng(1).random((len(orders), 90)))


def archive(frame):
    pq.write_table(pa.Table.from_pandas(frame.rename(columns=str), nthreads=1), file := io.BytesIO())
    return file


def main(count):
    feed = parse_feed(count)
    orders = to_frame(feed)
    prices = simulate(orders)
    archived = archive(prices.iloc[:, :30])
    restored = pq.ParquetFile(archived).read(use_threads=False)
    revenue = prices.mul(orders["n"], axis=0)
    return revenue.groupby(orders["region"]).sum().shape, restored.num_rows


before, began = status("VmRSS"), time.perf_counter()
main(int(sys.argv[1]))
spent = time.perf_counter() - began
print(json.dumps({"time": spent, "before": before, "growth": status("VmHWM") - before}))
