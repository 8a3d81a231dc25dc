"""Run a command on a kernel that seems to lack features: `python kernel_without.py namespaces,landlock COMMAND...`.

Docker's default profile forbids namespaces in the same way, with seccomp.
"""

import ctypes
import errno
import os
import struct
import sys

UNSHARE = {"x86_64": 272, "aarch64": 97}[os.uname().machine]
REFUSALS = {"namespaces": (UNSHARE, errno.EPERM), "landlock": (444, errno.ENOSYS)}

program = [(0x20, 0, 0, 0)]
for call, error in (REFUSALS[name] for name in sys.argv[1].split(",") if name):
    program += [(0x15, 0, 1, call), (0x06, 0, 0, 0x50000 | error)]
program.append((0x06, 0, 0, 0x7FFF0000))
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *instruction) for instruction in program))
libc, word = ctypes.CDLL(None), ctypes.c_ulong
assert not libc.prctl(38, word(1), word(0), word(0), word(0))
assert not libc.prctl(22, word(2), struct.pack("HP", len(program), ctypes.addressof(code)), word(0), word(0))
os.execvp(sys.argv[2], sys.argv[2:])
