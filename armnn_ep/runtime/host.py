"""All that differs between Linux and Windows in Python. Workers import it, so it needs only the standard library."""

import contextlib
import ctypes
import errno
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NoReturn

KILLED = -9  # the exit code of a child that was killed
NICENESS = 10  # of a child that nobody waits for

if sys.platform == "win32":
    import msvcrt
    import subprocess
    import threading
    import winreg
    from ctypes import byref, wintypes
    from multiprocessing import connection

    IS_WINDOWS, LIBRARY = True, "armnn_ep.dll"
    _kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    for _function in (_kernel.CreateFileW, _kernel.CreateEventW, _kernel.OpenProcess):
        _function.restype = wintypes.HANDLE
    _seeking = threading.Lock()

    # What it has to spare

    def cores() -> int:
        return os.cpu_count() or 1

    def free_memory() -> int:
        status = (ctypes.c_uint64 * 8)(64)  # a MEMORYSTATUSEX, which starts with its size
        _kernel.GlobalMemoryStatusEx(status)
        return status[2]

    def others_seconds() -> float:
        idle, system, user = ticks = [ctypes.c_uint64() for _ in range(3)]
        _kernel.GetSystemTimes(*map(byref, ticks))
        return (system.value + user.value - idle.value) / 1e7 - time.process_time()

    # Processes

    class Channel:
        def __init__(self, pipe: Any) -> None:
            self._pipe, self.send, self.close = pipe, pipe.send_bytes, pipe.close

        def receive(self, timeout: float | None = None) -> bytes:
            if not self._pipe.poll(timeout):
                raise TimeoutError
            return bytes(self._pipe.recv_bytes())

    class Child:
        def __init__(
            self, arguments: Sequence[str], environment: Mapping[str, str], output: IO[bytes]
        ) -> None:
            ours, theirs = connection.Pipe()
            self.channel, self._is_killed, handle = Channel(ours), False, theirs.fileno()
            with theirs:
                os.set_handle_inheritable(handle, True)
                base = str(
                    Path(sys.base_prefix, "python.exe")
                )  # A venv's own only starts this one.
                # Without the host's console, Ctrl-C spares it.
                self._process = subprocess.Popen(
                    [base if os.path.exists(base) else sys.executable, *arguments, str(handle)],
                    env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output,
                    startupinfo=subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]}),
                    creationflags=subprocess.CREATE_NO_WINDOW,
                )  # fmt: skip

        def wait(self) -> int:
            code = self._process.wait()
            return KILLED if self._is_killed else code

        def kill(self) -> None:
            self._is_killed = True
            self._process.kill()

        def lower_priority(self) -> None:
            process = wintypes.HANDLE(self._process._handle)  # type: ignore[attr-defined]
            _kernel.SetPriorityClass(process, subprocess.BELOW_NORMAL_PRIORITY_CLASS)

    def become_child(channel: int) -> Channel:
        _kernel.SetErrorMode(0x8003)  # A crash opens no dialog.
        os.set_handle_inheritable(channel, False)
        return Channel(connection.PipeConnection(channel))

    def wait_for_end_of(parent: int) -> None:
        synchronise, for_ever = 0x100000, -1
        process = wintypes.HANDLE(_kernel.OpenProcess(synchronise, False, parent))
        _kernel.WaitForSingleObject(process, for_ever)

    def was_killed(code: int) -> bool:
        return code in (KILLED, 1)  # The Task Manager leaves 1.

    class _Handle(int):
        def __del__(self) -> None:
            _kernel.CloseHandle(wintypes.HANDLE(self))

    def claim(name: str) -> object:
        event = _kernel.CreateEventW(None, False, False, f"Local\\{name}")
        is_taken, holder = ctypes.get_last_error(), event and _Handle(event)
        return None if is_taken else holder

    def in_forked_child(call: Callable[[], object]) -> None:
        pass

    def become(command: Sequence[str], environment: Mapping[str, str]) -> NoReturn:
        signal.signal(signal.SIGINT, lambda *_: None)  # The console tells the program itself.
        sys.exit(ctypes.c_int32(subprocess.call(command, env=environment)).value)

    # Files

    def is_trusted(status: os.stat_result) -> bool:
        return True  # The folder's access list decides, and a user's own admits nobody else.

    def changed_at(status: os.stat_result) -> int:
        return max(status.st_mtime_ns, status.st_ctime_ns)  # The second is its creation.

    def open_to_keep(path: Path) -> int:
        read, share_all, existing = wintypes.DWORD(2**31), 7, 3
        handle = _kernel.CreateFileW(str(path), read, share_all, None, existing, 0, None)
        if handle == wintypes.HANDLE(-1).value:
            raise ctypes.WinError(ctypes.get_last_error())
        return msvcrt.open_osfhandle(handle, os.O_RDONLY)

    def read_at(descriptor: int, size: int, offset: int) -> bytes:
        with _seeking:
            os.lseek(descriptor, offset, os.SEEK_SET)
            return os.read(descriptor, size)

    def replace(source: Path, target: Path) -> None:
        for _ in range(50):
            with contextlib.suppress(PermissionError):  # Another process is reading it.
                return os.replace(source, target)
            time.sleep(0.01)
        os.replace(source, target)

    def ioctl(descriptor: int, request: int, argument: bytes) -> None:
        raise OSError(errno.ENOTTY, "Windows has no ioctl")

    def is_open_to_write(descriptor: int) -> bool:
        return False

    def to_c_path(path: str) -> bytes:
        return f"{path}\0".encode("utf-16-le", "surrogatepass")

    def from_c_path(address: int) -> str:
        return ctypes.wstring_at(address)

    # Drivers

    def opencl_library(extension_module: str) -> str:
        bundled = Path(extension_module).parents[1].glob("pyopencl.libs/opencl*.dll")
        return str(next(bundled, "OpenCL.dll"))

    def icd_files() -> list[Path]:
        return []  # They are in the registry.

    def driver_stamp() -> object:
        display = r"SYSTEM\CurrentControlSet\Control\Class\{4d36e968-e325-11ce-bfc1-08002be10318}"
        keys = [r"SOFTWARE\Khronos\OpenCL\Vendors", *(rf"{display}\{n:04}" for n in range(16))]
        return list(map(_last_written, keys)), list(display_adapters())

    def _last_written(key: str) -> int:
        with contextlib.suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, key) as found:
            return winreg.QueryInfoKey(found)[2]
        return 0

    class _DisplayDevice(ctypes.Structure):
        _fields_ = (
            ("size", wintypes.DWORD), ("names", wintypes.WCHAR * 160), ("state", wintypes.DWORD),
            ("id", wintypes.WCHAR * 128), ("key", wintypes.WCHAR * 128),
        )  # fmt: skip

    def display_adapters() -> Iterator[str]:
        device, number = _DisplayDevice(ctypes.sizeof(_DisplayDevice)), 0
        while ctypes.WinDLL("user32").EnumDisplayDevicesW(None, number, byref(device), 0):
            number += 1
            yield device.id

else:
    import _socket  # gevent patches `socket`, `os` and `subprocess`, but not these
    import fcntl
    import posix

    IS_WINDOWS, LIBRARY = False, "libarmnn_ep.so"
    _CGROUP = Path("/sys/fs/cgroup")
    _CHANNEL = 3  # its descriptor in a child

    # What it has to spare

    def cores() -> int:
        return len(os.sched_getaffinity(0))

    def free_memory() -> int:
        """In bytes, within a container's limit too."""
        free = _numbers(Path("/proc/meminfo"))["MemAvailable:"] * 1024
        with contextlib.suppress(OSError, ValueError):  # There is no limit.
            limit = int((_CGROUP / "memory.max").read_text())
            free = min(free, limit - _numbers(_CGROUP / "memory.stat")["anon"])
        return free

    def _numbers(file: Path) -> dict[str, int]:
        return {row[0]: int(row[1]) for row in map(str.split, file.read_text().splitlines())}

    def others_seconds() -> float:
        """The processor time that other processes have had on our cores, unless at a low priority."""
        ours = {f"cpu{number}" for number in os.sched_getaffinity(0)}
        rows = map(str.split, Path("/proc/stat").read_text().splitlines())
        ticks = sum(int(row[1]) + int(row[3]) for row in rows if row[0] in ours)  # user and system
        return ticks / os.sysconf("SC_CLK_TCK") - time.process_time()

    # Processes

    class Channel:
        """For messages to and from a child. `receive` raises EOFError or OSError once that has gone."""

        def __init__(self, socket: Any) -> None:
            self._socket, self.close = socket, socket.close

        def send(self, data: bytes) -> None:
            self._socket.settimeout(None)
            for part in (len(data).to_bytes(8), data):
                self._socket.sendall(
                    part, _socket.MSG_NOSIGNAL
                )  # SIGPIPE may be fatal to the host.

        def receive(self, timeout: float | None = None) -> bytearray:
            self._socket.settimeout(timeout)
            return self._read(int.from_bytes(self._read(8)))

        def _read(self, size: int) -> bytearray:
            rest = memoryview(data := bytearray(size))
            while rest:
                if not (count := self._socket.recv_into(rest)):
                    raise EOFError
                rest = rest[count:]
            return data

    class Child:
        """A Python process. It gets one more argument, which is for `become_child`."""

        def __init__(
            self, arguments: Sequence[str], environment: Mapping[str, str], output: IO[bytes]
        ) -> None:
            ours, theirs = _socket.socketpair()
            places = (output.fileno(), 2), (output.fileno(), 1), (theirs.fileno(), _CHANNEL)
            self.channel = Channel(ours)
            with contextlib.closing(theirs):
                self._pid = posix.posix_spawn(
                    sys.executable, [sys.executable, *arguments, str(_CHANNEL)], environment,
                    file_actions=[(os.POSIX_SPAWN_DUP2, *place) for place in places],
                    setpgroup=0,  # so that Ctrl-C spares it, and its linker is killed with it
                    setsigdef=[signal.SIGCHLD],  # A driver waits for that linker.
                )  # fmt: skip

        def wait(self) -> int:
            with contextlib.suppress(ChildProcessError):  # The host ignores SIGCHLD, or reaps all.
                return os.waitstatus_to_exitcode(posix.waitpid(self._pid, 0)[1])
            return 0

        def kill(self) -> None:
            os.killpg(self._pid, signal.SIGKILL)

        def lower_priority(self) -> None:
            os.setpriority(os.PRIO_PGRP, self._pid, NICENESS)

    def become_child(channel: int) -> Channel:
        os.closerange(channel + 1, os.sysconf("SC_OPEN_MAX"))  # A server's sockets, for one.
        os.set_inheritable(channel, False)  # A driver's own child would hide this process's end.
        return Channel(_socket.socket(fileno=channel))

    def wait_for_end_of(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(1)

    def was_killed(code: int) -> bool:
        return code in (KILLED, -signal.SIGTERM)

    def claim(name: str) -> object:
        """What holds a name that only one of this user's processes can have, or None if it is taken."""
        holder = _socket.socket(_socket.AF_UNIX)  # Nothing connects to it.
        with contextlib.suppress(OSError):
            holder.bind(f"\0{name}-{os.getuid()}")
            return holder
        holder.close()
        return None

    def in_forked_child(call: Callable[[], object]) -> None:
        os.register_at_fork(after_in_child=call)

    def become(command: Sequence[str], environment: Mapping[str, str]) -> NoReturn:
        """The command takes this process's place: it gets the signals, and gives the exit code."""
        for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # by Python, and it would inherit that
            signal.signal(ignored, signal.SIG_DFL)
        os.execve(command[0], list(command), environment)

    # Files

    def is_trusted(status: os.stat_result) -> bool:
        """Whether only this user or root can have written the file."""
        return status.st_uid in (0, os.geteuid()) and not status.st_mode & 0o022

    def changed_at(status: os.stat_result) -> int:
        return status.st_ctime_ns

    def open_to_keep(path: Path) -> int:
        """For reading. The file may still be deleted or renamed."""
        return os.open(path, os.O_RDONLY)

    read_at, replace, ioctl = os.pread, os.replace, fcntl.ioctl

    def is_open_to_write(descriptor: int) -> bool:
        return fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDWR

    def to_c_path(path: str) -> bytes:
        """As ONNX Runtime takes it."""
        return os.fsencode(path)

    def from_c_path(address: int) -> str:
        return os.fsdecode(ctypes.string_at(address))

    # Drivers

    def opencl_library(extension_module: str) -> str:
        """The one that pyopencl's module uses: its wheel's own loader, unless another is preloaded."""
        process, name = ctypes.CDLL(None), "clReleaseProgram"
        found = (ctypes.c_char_p * 4)()  # a Dl_info, which starts with the file's name
        process.dladdr(getattr(process, name, None) or ctypes.CDLL(extension_module)[name], found)
        return os.fsdecode(found[0] or b"")

    def icd_files() -> list[Path]:
        place = Path(os.getenv("OCL_ICD_VENDORS") or "/etc/OpenCL/vendors")
        return [place] if place.suffix == ".icd" else sorted(place.glob("*.icd"))

    def driver_stamp() -> object:
        """It differs after a restart, or once a driver is installed or may be used."""
        files, boot = (
            [*icd_files(), Path("/etc/ld.so.cache")],
            Path("/proc/sys/kernel/random/boot_id"),
        )
        times = [(str(file), file.stat().st_ctime_ns) for file in files if file.exists()]
        nodes = sorted([*Path("/dev").glob("*"), *Path("/dev/dri").glob("*")])
        usable = [node.name for node in nodes if os.access(node, os.R_OK | os.W_OK)]
        return times, usable, boot.exists() and boot.read_bytes(), os.uname(), cores()

    def display_adapters() -> Iterator[str]:
        """Windows' hardware IDs, such as PCI\\VEN_1234&DEV_5678. Linux has sysfs instead."""
        yield from ()


def can_start_python() -> bool:
    """Any other executable would start the host program again."""
    return Path(sys.executable or "").name.lower().startswith("python")


def describe_exit(code: int) -> str:
    if code < 0:
        return "Killed" if code == KILLED else str(signal.strsignal(-code))
    return f"exit code {code:#x}" if code > 255 else f"exit code {code}"
