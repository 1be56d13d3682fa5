"""A TCP proxy for a server on loopback, which records the traffic and can delay each request."""

import select
import socket
import socketserver
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field


@dataclass
class Traffic:
    """The proxy's URL, the bytes that clients sent, and the size of each chunk that they received."""

    address: str = ""
    sent: bytearray = field(default_factory=bytearray)
    received: list[int] = field(default_factory=list)


@contextmanager
def serve_relay(port, delay_s=0.0):
    traffic = Traffic()

    class RelayHandler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as server, suppress(OSError):
                self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                while True:
                    ready = select.select([self.request, server], [], [])[0][0]
                    data = ready.recv(1 << 20)
                    if not data:
                        break
                    if ready is server:
                        traffic.received.append(len(data))
                        self.request.sendall(data)
                    else:
                        time.sleep(delay_s)
                        traffic.sent.extend(data)
                        server.sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), RelayHandler) as listener:
        listener.daemon_threads = True
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        traffic.address = "http://{}:{}".format(*listener.server_address)
        yield traffic
        listener.shutdown()
