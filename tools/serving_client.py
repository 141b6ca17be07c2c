"""Asks TensorFlow Serving for texts over REST. It needs only Python's standard library.

    python tools/serving_client.py --num_samples=3
    python tools/serving_client.py --temperature=0.8 --prefix="a man"

With the same --seed and options it prints what textgan-sample does.
"""

import argparse
import json
import sys
import urllib.error
import urllib.request
from typing import Any

MAX_ROWS = 512
# REST has no optional inputs. Each of these values asks for the model's default.
DEFAULT_VALUES = {"temperature": -1.0, "top_k": 0, "top_p": 1.0, "prefix": "", "label": ""}


class ServerError(Exception):
    """One line: the cause, then the remedy."""


def send_request(url: str, body: dict[str, Any] | None = None) -> dict[str, Any]:
    data = None if body is None else json.dumps(body).encode()
    try:
        request = urllib.request.Request(url, data, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request, timeout=60) as response:
            return json.load(response)
    except urllib.error.HTTPError as error:
        reason = " ".join(error.read().decode(errors="replace").split())
        raise ServerError(f"{url} answered {error.code}: {reason}") from None
    except (OSError, ValueError) as error:
        raise ServerError(f"No answer from {url} ({error}): start it, or fix --url.") from None


def fetch_input_names(url: str) -> list[str]:
    signatures = send_request(f"{url}/metadata")["metadata"]["signature_def"]["signature_def"]
    return list(signatures["generate"]["inputs"])


def build_instances(
    inputs: list[str], num_samples: int, seed: int, options: dict[str, Any]
) -> list[dict[str, Any]]:
    """The rows of a request to a `generate` signature that has these inputs."""
    if unsupported := sorted(options.keys() - inputs):
        raise ServerError(f"This model has no --{unsupported[0]}: leave it out.")
    controls = {name: value for name, value in (DEFAULT_VALUES | options).items() if name in inputs}
    return [{"seed": (seed << 32) + row} | controls for row in range(num_samples)]


def request_samples(url: str, num_samples: int, seed: int, **options: Any) -> list[dict[str, str]]:
    """Rows of `text`, `status` and, from a conditional model, `label`."""
    rows, predictions = build_instances(fetch_input_names(url), num_samples, seed, options), []
    for start in range(0, num_samples, MAX_ROWS):
        body = {"signature_name": "generate", "instances": rows[start : start + MAX_ROWS]}
        predictions += send_request(f"{url}:predict", body)["predictions"]
    return predictions


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--url", default="http://127.0.0.1:8501/v1/models/textgan")
    parser.add_argument("--num_samples", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    for name, value in DEFAULT_VALUES.items():
        parser.add_argument(f"--{name}", type=type(value), default=argparse.SUPPRESS)
    try:
        predictions = request_samples(**vars(parser.parse_args()))
    except ServerError as error:
        sys.exit(f"Error: {error}")
    for index, prediction in enumerate(predictions):
        if prediction["status"] == "ok":
            print(prediction["text"])
        else:
            print(f"Row {index} was left empty: {prediction['status']}.", file=sys.stderr)


if __name__ == "__main__":
    main()
