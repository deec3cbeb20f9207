"""Minimal images that contain one static program, generated here so that no registry or compiler is needed."""

import hashlib
import json
import socket
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import docker
from docker.errors import NotFound

from blindrun_runners.endpoint import RELAY_HOST, RELAY_PORT
from blindrun_runners.images.load import send_archive
from blindrun_runners.images.writer import stream_image_archive, stream_tar_member
from blindrun_runners.sandbox.syscall_programs import CommandArgument, Constant, DeviceNumber, Syscall, build_executable

# Linux's values, which are the same on both architectures. This process may run on another system.
AT_FDCWD, O_RDWR, S_IFBLK = -100, 2, 0o060000
AF_UNIX, AF_INET, SOCK_STREAM, SOCK_DGRAM, SOL_SOCKET, SCM_RIGHTS = 1, 2, 1, 2, 1, 1
LOOP_MAJOR, LOOP_CTL_GET_FREE, LOOP_CONFIGURE, LO_FLAGS_AUTOCLEAR, LO_FLAGS_DIRECT_IO = 7, 0x4C82, 0x4C0A, 4, 16
LOOP_BLOCK_BYTES = 4096
HANDOVER_SOCKET_PATH = "/handover/socket"
LISTENER_BACKLOG = 4096


@dataclass(frozen=True)
class MinimalImage:
    """An image `tag` with one executable at `path`. It makes `calls`, and its first new descriptor is 3.

    An engine keeps the image that it has loaded, so change `tag` when `calls` behave differently.
    """

    tag: str
    path: str
    calls: Sequence[Syscall]

    def create_container(
        self, client: docker.DockerClient, architecture: str, name: str, config: dict[str, Any]
    ) -> None:
        """Create the container `name` with `config`, and load this image first if the engine does not have it."""
        config = {"Image": self.tag, "Entrypoint": [self.path], **config}
        try:
            client.api.create_container_from_config(config, name)
        except NotFound:
            self._load_image(client, architecture)
            client.api.create_container_from_config(config, name)

    def _load_image(self, client: docker.DockerClient, architecture: str) -> None:
        program = build_executable(architecture, self.calls)
        layer = b"".join(stream_tar_member(self.path.lstrip("/"), len(program), [program], mode=0o755)) + bytes(1024)
        rootfs = {"type": "layers", "diff_ids": ["sha256:" + hashlib.sha256(layer).hexdigest()]}
        config = json.dumps({"architecture": architecture, "os": "linux", "config": {}, "rootfs": rootfs}).encode()
        send_archive(client, stream_image_archive(config, [0], [(0, len(layer), [layer])], tags=[self.tag]))


# With no descriptor and no timeout, this returns only after a signal handler has run, and these programs have none.
_SLEEP: Syscall = ("ppoll", 0, 0, 0, 0)

PAUSE_IMAGE = MinimalImage("blindrun-holder:1", "/sleep", [_SLEEP])

# Exits with 0 if its argument can be opened for reading and writing.
DEVICE_PROBE_IMAGE = MinimalImage("blindrun-opener:1", "/open", [("openat", AT_FDCWD, CommandArgument(1), O_RDWR)])

# struct loop_config: fd, block_size and info.lo_flags. Its other fields are zero.
_LOOP_CONFIG = struct.pack("<II52xI240x", 3, LOOP_BLOCK_BYTES, LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO)
# Takes the paths of a file, of /dev/loop-control and of a new device node. Attaches the file to a free loop device at
# that node, then writes one byte to standard output and sleeps.
LOOP_IMAGE = MinimalImage(
    "blindrun-loop:1",
    "/attach",
    [
        ("openat", AT_FDCWD, CommandArgument(1), O_RDWR),  # 3
        ("openat", AT_FDCWD, CommandArgument(2), O_RDWR),  # 4
        ("ioctl", 4, LOOP_CTL_GET_FREE, 0),
        ("mknodat", AT_FDCWD, CommandArgument(3), S_IFBLK | 0o600, DeviceNumber(LOOP_MAJOR)),
        ("openat", AT_FDCWD, CommandArgument(3), O_RDWR),  # 5
        ("ioctl", 5, LOOP_CONFIGURE, _LOOP_CONFIG),
        ("write", 1, b"\n", 1),
        _SLEEP,
    ],
)

_RELAY_ADDRESS = struct.pack("<H", AF_INET) + struct.pack(">H4s8x", RELAY_PORT, socket.inet_aton(RELAY_HOST))
_HANDOVER_ADDRESS = struct.pack("<H108s", AF_UNIX, HANDOVER_SOCKET_PATH.encode())
_RIGHTS_MESSAGE = struct.pack("<Qiii4x", 20, SOL_SOCKET, SCM_RIGHTS, 3)  # struct cmsghdr, with one descriptor
# struct msghdr, with no name and one iovec of one byte
_MESSAGE_HEADER: list[Constant] = [0, 0, [b"\n", 1], 1, _RIGHTS_MESSAGE, len(_RIGHTS_MESSAGE), 0]
# Listens on the relay's address, and sends that socket to HANDOVER_SOCKET_PATH.
LISTENER_IMAGE = MinimalImage(
    "blindrun-listener:1",
    "/listen",
    [
        ("socket", AF_INET, SOCK_STREAM, 0),  # 3
        ("bind", 3, _RELAY_ADDRESS, len(_RELAY_ADDRESS)),
        ("listen", 3, LISTENER_BACKLOG),
        ("socket", AF_UNIX, SOCK_DGRAM, 0),  # 4
        ("connect", 4, _HANDOVER_ADDRESS, len(_HANDOVER_ADDRESS)),
        ("sendmsg", 4, _MESSAGE_HEADER, 0),
    ],
)
