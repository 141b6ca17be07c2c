"""Runs worker.py twice as one job, and prints each one's exit status and messages as JSON."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# A worker's server binds every interface, so there must be no other.
links = subprocess.check_output(["ip", "-o", "link", "show", "up"], text=True)
assert [line.split()[1] for line in links.splitlines()] == ["lo:"]


def run_worker(index):
    cluster = {"worker": ["127.0.0.1:2222", "127.0.0.1:2223"]}
    config = {"cluster": cluster, "task": {"type": "worker", "index": index}}
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    process = subprocess.run(
        [sys.executable, Path(__file__).with_name("worker.py"), *sys.argv[1:]],
        env=environment | {"TF_CONFIG": json.dumps(config)},
        capture_output=True,
        text=True,
        timeout=240,
    )
    return process.returncode, process.stdout + process.stderr


with ThreadPoolExecutor(2) as pool:
    print(json.dumps(list(pool.map(run_worker, range(2)))))
