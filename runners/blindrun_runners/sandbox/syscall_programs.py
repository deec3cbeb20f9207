"""Building a static Linux executable from a list of system calls, without a compiler."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass

from blindrun_runners.errors import EngineError


@dataclass(frozen=True)
class CommandArgument:
    """The program's `argv[index]`."""

    index: int


@dataclass(frozen=True)
class DeviceNumber:
    """`makedev(major, minor)`, where `minor` is the result of the previous call. `major` is below 16."""

    major: int


# A 32-bit integer, or the address of a constant: bytes, or a list that is a structure of 64-bit fields.
type Constant = int | bytes | list[Constant]
type Operand = Constant | CommandArgument | DeviceNumber
type Syscall = tuple[str, *tuple[Operand, ...]]  # a name in SYSCALL_NUMBERS, and up to four operands
type _RegisterValue = int | CommandArgument | DeviceNumber

ELF_MACHINES = {"amd64": 62, "arm64": 183}
SYSCALL_NUMBERS = {
    "bind": {"amd64": 49, "arm64": 200},
    "connect": {"amd64": 42, "arm64": 203},
    "exit": {"amd64": 60, "arm64": 93},
    "ioctl": {"amd64": 16, "arm64": 29},
    "listen": {"amd64": 50, "arm64": 201},
    "mknodat": {"amd64": 259, "arm64": 33},
    "openat": {"amd64": 257, "arm64": 56},
    "ppoll": {"amd64": 271, "arm64": 73},
    "sendmsg": {"amd64": 46, "arm64": 211},
    "socket": {"amd64": 41, "arm64": 198},
    "write": {"amd64": 1, "arm64": 64},
}
LOAD_ADDRESS, HEADER_BYTES, SEGMENT_HEADER_BYTES = 0x400000, 64, 56
DATA_ADDRESS = LOAD_ADDRESS + HEADER_BYTES + SEGMENT_HEADER_BYTES


def build_executable(architecture: str, calls: Sequence[Syscall]) -> bytes:
    """Return an ELF file that makes `calls` in order. It exits with the errno of the first that fails, or with 0."""
    if architecture not in ELF_MACHINES:
        raise EngineError(f"The sandbox cannot run on {architecture}. Use an amd64 or arm64 machine.")
    assemble_call = {"amd64": _assemble_amd64, "arm64": _assemble_arm64}[architecture]
    data, code = bytearray(), bytearray()
    for name, *operands in (*calls, ("exit", 0)):
        values = [
            operand if isinstance(operand, CommandArgument | DeviceNumber) else _store_constant(operand, data)
            for operand in operands
        ]
        code += assemble_call(SYSCALL_NUMBERS[name][architecture], values)
    entry_address, size = DATA_ADDRESS + len(data), HEADER_BYTES + SEGMENT_HEADER_BYTES + len(data) + len(code)
    header = struct.pack("<16sHHI", b"\x7fELF\x02\x01\x01", 2, ELF_MACHINES[architecture], 1)
    header += struct.pack("<QQQI6H", entry_address, HEADER_BYTES, 0, 0, HEADER_BYTES, SEGMENT_HEADER_BYTES, 1, 0, 0, 0)
    # The only segment is the whole file, readable and executable.
    return header + struct.pack("<II6Q", 1, 5, 0, LOAD_ADDRESS, LOAD_ADDRESS, size, size, 0x10000) + data + code


def _store_constant(constant: Constant, data: bytearray) -> int:
    """Return the unsigned value of `constant`. If that is an address, append what it points to to `data`."""
    if isinstance(constant, int):
        return constant % 2**32
    if isinstance(constant, list):
        constant = b"".join(struct.pack("<Q", _store_constant(field, data)) for field in constant)
    address = DATA_ADDRESS + len(data)
    data += constant + bytes(-len(constant) % 8)
    return address


def _assemble_amd64(number: int, values: Sequence[_RegisterValue]) -> bytes:
    code = b""
    for register, value in zip((7, 6, 2, 10), values, strict=False):  # rdi, rsi, rdx, r10
        extension, index = divmod(register, 8)
        match value:
            case CommandArgument():  # mov register, [rsp + offset]
                code += bytes([0x48 | extension << 2, 0x8B, 0x44 | index << 3, 0x24, 8 + 8 * value.index])
            case DeviceNumber():  # movzx ecx, al; xor eax, ecx; shl eax, 12; lea register, [rax + rcx + (major << 8)]
                code += bytes.fromhex("0fb6c8 31c8 c1e00c")
                code += struct.pack("<4BI", 0x48 | extension << 2, 0x8D, 0x84 | index << 3, 0x08, value.major << 8)
            case int():  # mov register, value
                code += struct.pack("<2BI", 0x40 | extension, 0xB8 | index, value)
    code += struct.pack("<BI", 0xB8, number) + bytes.fromhex("0f05")  # mov eax, number; syscall
    # test eax, eax; jns past the exit; mov edi, eax; neg edi; mov eax, exit; syscall
    code += bytes.fromhex("85c0 790b 89c7 f7df")
    return code + struct.pack("<BI", 0xB8, SYSCALL_NUMBERS["exit"]["amd64"]) + bytes.fromhex("0f05")


def _assemble_arm64(number: int, values: Sequence[_RegisterValue]) -> bytes:
    movz, movk_high, svc = 0xD2800000, 0xF2A00000, 0xD4000001
    words = [0xAA0003E9]  # mov x9, x0
    for register, value in enumerate(values):
        match value:
            case CommandArgument():  # ldr register, [sp, offset]
                words.append(0xF94003E0 | (1 + value.index) << 10 | register)
            case DeviceNumber():
                # lsr x10, x9, 8; and x9, x9, 0xff; orr x9, x9, x10, lsl 20; add register, x9, major << 8
                words += [0xD348FD2A, 0x92401D29, 0xAA0A5129, 0x91000120 | value.major << 18 | register]
            case int():  # movz and movk
                words += [movz | (value & 0xFFFF) << 5 | register, movk_high | (value >> 16) << 5 | register]
    words += [movz | number << 5 | 8, svc]  # mov x8, number; svc 0
    # tbz x0, 63, past the exit; neg x0, x0; mov x8, exit; svc 0
    words += [0xB6F80080, 0xCB0003E0, movz | SYSCALL_NUMBERS["exit"]["arm64"] << 5 | 8, svc]
    return struct.pack(f"<{len(words)}I", *words)
