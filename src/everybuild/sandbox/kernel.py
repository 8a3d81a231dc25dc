"""Ask Linux to confine a thread or a process, and all that it starts, to writing in one directory.

Landlock needs no privilege, so it works in Docker and on hosted CI runners. It does not cover a file's mode or times.
A mount namespace in which everything else is read-only covers those too, and also serves kernels without Landlock.

Namespaces can be entered only by a process with one thread. So this file is also a program, which imports nothing of
everybuild: `python kernel.py DIRECTORY online|offline PROGRAM ARGUMENT...`.
"""

import _signal  # type: ignore[import-not-found]  # `signal` imports `enum`, which would double the time to start
import ctypes
import errno
import os
import struct
import sys

FAILED, FAILURE_MARK = 125, "everybuild sandbox: "
"""The program's exit code and the start of its message, if it could not start the tool."""

_libc = ctypes.CDLL(None, use_errno=True)

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_WRITE_FILE, _REMOVE_OR_MAKE, _REFER, _TRUNCATE = 1 << 1, 0x1FF << 4, 1 << 13, 1 << 14
_SCOPE_SIGNAL = 2
_DEVICES = ("null", "zero", "full", "random", "urandom", "nvidia", "kfd", "dri", "dxg")
_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS = 22, 38
_SYSTEM_CALLS = {"x86_64": (0xC000003E, 41, 76), "aarch64": (0xC00000B7, 198, 45), "ppc64le": (0xC0000015, 326, 92)}
"""The number of each processor's system call table, and of `socket` and `truncate` in it."""
_NEW_MOUNTS, _NEW_USER, _NEW_NETWORK = 0x20000, 0x10000000, 0x40000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _SLAVE = 1, 32, 4096, 16384, 1 << 19
_KEPT_OPTIONS = {b"nosuid": 2, b"nodev": 4, b"noexec": 8, b"nosymfollow": 256}


def _call(function: str, *arguments: int | bytes | None) -> int:
    result: int = getattr(_libc, function)(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    return result


def landlock_version() -> int:
    """0 if the kernel has no Landlock, or has it turned off."""
    try:
        return _call("syscall", _CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def enter_landlock(directory: str, *, offline: bool) -> None:
    """Confines the calling thread for good. The other threads of the process stay as they are."""
    version = landlock_version()
    on_files = _WRITE_FILE | (_TRUNCATE if version >= 3 else 0)
    rights = on_files | _REMOVE_OR_MAKE | (_REFER if version >= 2 else 0)
    ruleset = _call("syscall", _CREATE_RULESET, struct.pack("3Q", rights, 0, _SCOPE_SIGNAL * (version >= 6)), 24, 0)
    allowed = {f"/dev/{name}": on_files for name in os.listdir("/dev") if name.startswith(_DEVICES)}
    # Python's multiprocessing keeps its locks in /dev/shm. Other files there may be somebody's data.
    if os.access("/dev/shm", os.R_OK) and all(name.startswith("sem.") for name in os.listdir("/dev/shm")):
        allowed["/dev/shm"] = rights
    try:
        for path, access in {**allowed, directory: rights}.items():
            if os.path.exists(path):
                handle = os.open(path, os.O_PATH)
                try:
                    _call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", access, handle), 0)
                finally:
                    os.close(handle)
        _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        _call("syscall", _RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)
    if offline or version < 3:
        _filter_system_calls(sockets=offline, truncate=version < 3)


def _filter_system_calls(*, sockets: bool, truncate: bool) -> None:
    """Use seccomp for what Landlock lets pass: UDP, and before Linux 6.2 also TCP and `truncate`."""
    if os.uname().machine not in _SYSTEM_CALLS:
        return
    table, socket_call, truncate_call = _SYSTEM_CALLS[os.uname().machine]
    load, if_equal, answer, allow, refuse, no_call = 0x20, 0x15, 0x06, 0x7FFF0000, 0x50000, 0xFFFFFFFF
    program = [  # each is (operation, instructions to skip if true, if false, operand)
        (load, 0, 0, 4),
        (if_equal, 0, 6, table),
        (load, 0, 0, 0),
        (if_equal, 6, 0, truncate_call if truncate else no_call),
        (if_equal, 0, 3, socket_call if sockets else no_call),
        (load, 0, 0, 16),
        (if_equal, 2, 0, 2),  # IPv4
        (if_equal, 1, 0, 10),  # IPv6
        (answer, 0, 0, allow),
        (answer, 0, 0, refuse | errno.ENETUNREACH),
        (answer, 0, 0, refuse | errno.EACCES),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *instruction) for instruction in program))
    _call("prctl", _PR_SET_SECCOMP, 2, struct.pack("HP", len(program), ctypes.addressof(code)), 0, 0)


def _enter_namespaces(directory: bytes, *, offline: bool) -> None:
    kinds, user, group = _NEW_MOUNTS | (_NEW_NETWORK if offline else 0), os.geteuid(), os.getegid()
    try:
        _call("unshare", kinds)
    except PermissionError:
        _call("unshare", kinds | _NEW_USER)
        for name, text in ("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1"):
            with open(f"/proc/self/{name}", "wb", buffering=0) as file:
                file.write(text.encode())
    _call("mount", None, b"/", None, _RECURSIVE | _SLAVE, None)  # nothing below may reach the machine's own mounts
    _call("mount", directory, directory, None, _BIND, None)
    with open("/proc/self/mountinfo", "rb") as file:
        mounts = {fields[4]: fields[5].split(b",") for fields in map(bytes.split, file)}
    for spelled, options in mounts.items():
        first, *escaped = spelled.split(b"\\")
        point = first + b"".join(bytes([int(part[:3], 8)]) + part[3:] for part in escaped)
        if point != directory and b"rw" in options:
            kept = sum(_KEPT_OPTIONS.get(option, 0) for option in options)
            try:
                _call("mount", None, point, None, _REMOUNT | _BIND | _READ_ONLY | kept, None)
            except OSError as error:
                if error.errno not in (errno.EACCES, errno.ENOENT, errno.EINVAL):  # the tool cannot reach it either
                    raise
    hidden = [] if directory.startswith(b"/dev/shm/") else [b"/dev/shm"]
    if user:  # root's files seem to belong to nobody here, and ssh refuses to start with such settings
        hidden.append(b"/etc/ssh/ssh_config.d")
    for point in filter(os.path.isdir, hidden):
        _call("mount", b"tmpfs", point, b"tmpfs", 0, None)
    os.chdir(os.getcwd())  # onto the new mounts


def main(directory: str, network: str, *argv: str) -> int:
    try:
        _enter_namespaces(os.fsencode(directory), offline=network == "offline")
        if landlock_version():
            enter_landlock(directory, offline=False)
        for number in _signal.SIGPIPE, _signal.SIGXFSZ:  # Python ignores them, and the tool would inherit that
            _signal.signal(number, _signal.SIG_DFL)
        if argv:
            os.execvp(argv[0], argv)
    except OSError as error:
        print(f"{FAILURE_MARK}{error.strerror}", file=sys.stderr)
        return FAILED
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
