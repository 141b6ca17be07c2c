"""Waits until every worker has started, before TensorFlow connects them.

TensorFlow waits an hour for a missing worker, without a message, and holds the interpreter lock
meanwhile. So each worker first registers with the chief, on the port that TensorFlow then uses.
"""

import contextlib
import os
import socket
import time
from collections.abc import Callable, Iterator, Sequence

from textgan_tf.base.console import log_message
from textgan_tf.base.errors import UserError

_NOTICE_SECONDS = 20
_TIMEOUT_SECONDS = 600
_POLL_SECONDS = 1.0
_READY_MESSAGE = b"textgan-tf: ready"
_MAX_MESSAGE_BYTES = 1024


def wait_for_workers(own_address: str, addresses: Sequence[str]) -> None:
    """Returns once all workers have called it.

    Args:
        own_address: This worker's "host:port".
        addresses: Every worker's address, starting with the chief's.

    Raises:
        UserError: If this worker's port is in use, or a worker does not start in time.
    """
    with _listen(own_address) as listener:
        if own_address == addresses[0]:
            _accept_workers(listener, set(addresses[1:]))
        else:
            _register_with_chief(own_address, addresses[0])


def _accept_workers(listener: socket.socket, missing_addresses: set[str]) -> None:
    listener.settimeout(_POLL_SECONDS)
    attempts = _poll(lambda: ", ".join(sorted(missing_addresses)))
    with contextlib.ExitStack() as stack:
        connections = []
        while missing_addresses:
            next(attempts)
            with contextlib.suppress(OSError):
                connection = stack.enter_context(listener.accept()[0])
                connection.settimeout(_NOTICE_SECONDS)
                address = connection.recv(_MAX_MESSAGE_BYTES).decode(errors="replace")
                missing_addresses.discard(address)
                connections.append(connection)
        listener.close()  # From now on, a connection to this port must reach TensorFlow.
        for connection in connections:
            with contextlib.suppress(OSError):
                connection.sendall(_READY_MESSAGE)


def _register_with_chief(own_address: str, chief_address: str) -> None:
    attempts = _poll(lambda: f"{chief_address} (the chief), or a worker that it waits for")
    for _ in attempts:
        with (
            contextlib.suppress(OSError),
            socket.create_connection(_split_address(chief_address), _POLL_SECONDS) as connection,
        ):
            connection.sendall(own_address.encode())
            for _ in attempts:
                with contextlib.suppress(TimeoutError):
                    if connection.recv(_MAX_MESSAGE_BYTES) == _READY_MESSAGE:
                        return
                    break  # The chief has exited, and may be restarted.
        time.sleep(_POLL_SECONDS)


def _poll(describe_missing: Callable[[], str]) -> Iterator[None]:
    """Yields until the timeout, and then raises `UserError`. It logs one notice on the way."""
    start_time = time.monotonic()
    while time.monotonic() - start_time < _NOTICE_SECONDS:
        yield
    log_message(f"Waiting for {describe_missing()}.")
    while time.monotonic() - start_time < _TIMEOUT_SECONDS:
        yield
    raise UserError(
        f"No connection from {describe_missing()} after {_TIMEOUT_SECONDS} seconds. Run the same "
        "command on every worker in TF_CONFIG, and check the addresses and the firewall."
    )


def _listen(address: str) -> socket.socket:
    """Binds every interface, as TensorFlow's server does."""
    has_ipv6 = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if has_ipv6 else socket.AF_INET
    _, port = _split_address(address)
    try:
        return socket.create_server(("", port), family=family, dualstack_ipv6=has_ipv6)
    except OSError as error:
        raise UserError(
            f"Cannot start this worker's server at {address}: {os.strerror(error.errno or 0)}. "
            "Free the port, or change it in TF_CONFIG."
        ) from None


def _split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not (port.isdecimal() and int(port) < 2**16):
        raise UserError(f"The address {address!r} in TF_CONFIG must have the form host:port.")
    return host.strip("[]"), int(port)
