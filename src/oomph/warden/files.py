"""Where there is no overlayfs to be had, carries out the job's calls on files itself, on the same layer.

The kernel is left to do a call only if it changes nothing outside the scratch folder, and would find the same file.
"""

import ctypes
import errno
import os
import stat
import struct
from collections.abc import Callable
from functools import lru_cache, partial

from oomph.probe.guard.changes import Changes
from oomph.probe.guard.overlay import Overlay, Place
from oomph.warden import family, kernel
from oomph.warden.mounts import is_harmless_device
from oomph.warden.numbers import NUMBER, STAT_BYTES
from oomph.warden.orders import LAYER, Journal, Orders
from oomph.warden.paths import HERE, Paths, descriptor_path, through_proc
from oomph.warden.seccomp import Call, Handler, Rule

_NO_FOLLOW, _REMOVE_FOLDER, _FOLLOW, _EMPTY_PATH = 0x100, 0x200, 0x400, 0x1000
_NO_REPLACE = 1
_SET_FILE_FLAGS = 0x40086602  # chattr's ioctl
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_STATX_BYTES, _STATFS_BYTES = 256, 120
_REMEMBERED = 4096
_ENTRY = struct.Struct("QqHB")  # struct linux_dirent64, up to its name

# Where a call has a path: the index of the folder's descriptor, if it takes one, and that of the text.
At = tuple[int | None, int | None]
_FIRST: At = (None, 0)
_SECOND: At = (None, 1)
_BENEATH: At = (0, 1)
_DESCRIPTOR: At = (0, None)
# Whether it follows a last symbolic link, or the index of the flags that say.
Follows = bool | int


class Files:
    def __init__(self, orders: Orders, journal: Journal) -> None:
        self._journal, self._paths = journal, Paths()
        self._overlay = Overlay(orders.scratch)
        self._changes = Changes(self._overlay, orders.allow_write)
        self._layer = os.path.join(orders.scratch, LAYER)
        for _, _, names in os.walk(self._layer):
            self._changes.names.update(names)
        # An import asks about the same few folders thousands of times.
        self._is_untouched = lru_cache(_REMEMBERED)(self._avoids_changes)
        self._unlisted: dict[tuple[int, int], list[bytes]] = {}  # by thread and descriptor
        self._made_runnable: set[str] = set()  # real files, which the kernel will still not run

    def rules(self, start_program: Handler) -> dict[str, Rule]:
        def each(handler: Callable[..., int | None], **rows: tuple[object, ...]) -> dict[str, Rule]:
            return {name: Rule(partial(handler, *row)) for name, row in rows.items()}

        first, beneath, descriptor = (_FIRST, True), (_BENEATH, True), (_DESCRIPTOR, True)
        link_itself = (_FIRST, False)
        return {
            **each(self._open, open=(_FIRST, 1), creat=(_FIRST, None), openat=(_BENEATH, 2)),
            **each(self._look, stat=(*first, 1, STAT_BYTES), lstat=(*link_itself, 1, STAT_BYTES)),
            **each(self._look, statfs=(*first, 1, _STATFS_BYTES), statx=(_BENEATH, 2, 4, _STATX_BYTES)),
            **each(self._look, access=(*first, None, 0), faccessat=(*beneath, None, 0)),
            **each(self._look, faccessat2=(_BENEATH, 3, None, 0)),
            "newfstatat": Rule(partial(self._look, _BENEATH, 3, 2, STAT_BYTES), unless=(3, _EMPTY_PATH)),
            **each(self._extras, getxattr=first, lgetxattr=link_itself, listxattr=first, llistxattr=link_itself),
            **each(self._read_link, readlink=(_FIRST, 1), readlinkat=(_BENEATH, 2)),
            **each(self._enter, chdir=(_FIRST,), fchdir=(_DESCRIPTOR,)),
            **each(self._make_folder, mkdir=(_FIRST, 1), mkdirat=(_BENEATH, 2)),
            **each(self._make_node, mknod=(_FIRST,), mknodat=(_BENEATH,)),
            **each(self._remove, rmdir=(_FIRST,), unlink=(_FIRST,), unlinkat=(_BENEATH,)),
            **each(self._rename, rename=(_FIRST, _SECOND), renameat=(_BENEATH, (2, 3)), renameat2=(_BENEATH, (2, 3))),
            **each(self._hard_link, link=(_FIRST, _SECOND), linkat=(_BENEATH, (2, 3))),
            **each(self._link, symlink=(_SECOND,), symlinkat=((1, 2),)),
            **each(self._set_mode, chmod=(_FIRST, 1), fchmod=(_DESCRIPTOR, 1), fchmodat=(_BENEATH, 2)),
            **each(self._set, chown=first, lchown=link_itself, fchown=descriptor, fchownat=(_BENEATH, 4)),
            **each(self._set, utime=first, utimes=first, futimesat=beneath, utimensat=(_BENEATH, 3)),
            **each(self._set, setxattr=first, lsetxattr=link_itself, fsetxattr=descriptor),
            **each(self._set, removexattr=first, lremovexattr=link_itself, fremovexattr=descriptor),
            "ioctl": Rule(partial(self._set, *descriptor), only=(1, _SET_FILE_FLAGS)),
            "truncate": Rule(self._truncate),
            "getdents64": Rule(self._list),
            "getcwd": Rule(self._where),
            "exit_group": Rule(lambda call: self._paths.leave(call.pid)),
            "bind": Rule(self._bind),
            "execve": Rule(partial(self._run, start_program)),
        }

    def _named(self, call: Call, at: At) -> tuple[str, bool]:
        """The absolute path, and whether the kernel would start from the same place."""
        folder = HERE if at[0] is None else call.integer(at[0])
        given = call.text(call.arguments[at[1]]) if at[1] is not None and call.arguments[at[1]] else ""
        if not given and folder == HERE:
            raise OSError(errno.ENOENT, "")
        return self._paths.whole(call, folder, given)

    def _changed(self, call: Call, at: At, follows: Follows) -> Place | None:
        """For a call that only reads: None if the kernel would find the same. Most do, so that is told quickly."""
        if not self._changes.names:
            return None
        path, is_same = self._named(call, at)
        if not path.startswith("/") or (is_same and self._is_untouched(path, len(self._changes.names))):
            return None
        place = self._overlay.find(path, _follows(call, follows))
        if is_same and place.is_plain:
            return None
        if not place.mode:
            raise OSError(errno.ENOENT, "")
        return place

    def _avoids_changes(self, path: str, changes_so_far: int) -> bool:
        """The count is only for the cache, whose answers hold until the job changes another name."""
        names = self._changes.names
        if path.startswith(self._layer) or not names.isdisjoint(path.split("/")):
            return False
        try:
            descriptor = os.open(path, os.O_PATH)
        except OSError:
            return not os.path.islink(path)
        try:
            return names.isdisjoint(descriptor_path(os.getpid(), descriptor).split("/"))
        finally:
            os.close(descriptor)

    def _target(self, call: Call, at: At, follows: Follows) -> Place:
        """For a call that changes something. It is plain only if the kernel would find the same."""
        path, is_same = self._named(call, at)
        for _ in range(2):  # a link may lead to /dev/stdout
            path = through_proc(call.pid, path)
            if not path.startswith("/") or path.startswith("/memfd:"):
                return Place("", "", stat.S_IFIFO)
            place = self._overlay.find(path, _follows(call, follows))
            path, is_same = place.name, is_same and place.is_plain
            if not path.startswith(("/proc/", "/dev/fd/", "/dev/std")):
                return place._replace(is_plain=is_same)
        owner = path.split("/")[2]
        if owner.isdecimal() and family.is_own(int(owner)) and os.path.realpath(path) == path:
            return Place("", "", stat.S_IFIFO)  # such as its own oom_score_adj
        raise self._refusal(path)

    def _is_the_jobs(self, place: Place) -> bool:
        """Whether the kernel may be left to change it."""
        return not place.name or (place.is_plain and self._overlay.is_free(place.name))

    def _name(self, call: Call, at: At) -> str:
        """Of what is to be made or removed."""
        name = self._target(call, at, False).name
        if not name:
            raise OSError(errno.EPERM, "")
        return name

    def _refusal(self, path: str) -> OSError:
        self._journal.note("refused", path)
        return OSError(errno.EACCES, "")

    def _open(self, at: At, flags_index: int | None, call: Call) -> int | None:
        flags = os.O_CREAT | os.O_WRONLY | os.O_TRUNC if flags_index is None else call.integer(flags_index)
        mode = call.integer((flags_index or 0) + 1) & 0o7777
        follows = not flags & (os.O_NOFOLLOW | (os.O_EXCL if flags & os.O_CREAT else 0))
        if not flags & _WRITING:
            found = self._changed(call, at, follows) or (flags & os.O_DIRECTORY and self._layered_folder(call, at))
            if not found:
                return None
            if stat.S_ISFIFO(found.mode):
                raise self._refusal(found.name)
            # A descriptor that only names a place cannot be handed over.
            actual, flags = found.actual, flags & ~os.O_PATH
        else:
            place = self._target(call, at, follows)
            is_terminal = place.name.startswith("/dev/pts/") or place.name in ("/dev/ptmx", "/dev/pts/ptmx")
            if self._is_the_jobs(place) or (
                stat.S_ISCHR(place.mode) and (is_terminal or is_harmless_device(place.name))
            ):
                return None
            if flags & os.O_TMPFILE == os.O_TMPFILE:
                actual = self._overlay.scratch
            elif stat.S_IFMT(place.mode) in (stat.S_IFCHR, stat.S_IFBLK, stat.S_IFIFO):
                raise self._refusal(place.name)
            else:
                actual = self._writable(place.name, flags)
        descriptor = os.open(actual, flags, mode)
        try:
            number = call.give(descriptor, bool(flags & os.O_CLOEXEC))
        finally:
            os.close(descriptor)
        self._unlisted.pop((call.pid, number), None)  # of an earlier listing that was left unfinished
        return number

    def _layered_folder(self, call: Call, at: At) -> Place | None:
        """One whose listing the job has changed."""
        path = self._named(call, at)[0] if self._changes.names else ""
        if not path.startswith("/"):
            return None
        folder = self._overlay.find(path)
        return folder if folder.is_layered and stat.S_ISDIR(folder.mode) else None

    def _writable(self, name: str, flags: int) -> str:
        try:
            return self._changes.writable(name, flags)
        except OSError as error:
            if error.errno == errno.EFBIG:
                self._journal.note("large", name)
            raise

    def _look(self, at: At, follows: Follows, result_index: int | None, size: int, call: Call) -> int | None:
        """Makes the same call, on the file that has the contents."""
        place = self._changed(call, at, follows)
        if not place:
            return None
        arguments: list[object] = list(call.arguments)
        arguments[at[1] or 0] = os.fsencode(place.actual)
        result = ctypes.create_string_buffer(size)
        if result_index is not None:
            arguments[result_index] = result
        kernel.call("syscall", NUMBER[call.name], *arguments)
        if result_index is not None:
            call.write(call.arguments[result_index], result.raw)
        return 0

    def _extras(self, at: At, follows: Follows, call: Call) -> None:
        if self._changed(call, at, follows):
            raise OSError(errno.ENOTSUP, "")

    def _read_link(self, at: At, result_index: int, call: Call) -> int | None:
        place = self._changed(call, at, False)
        if not place:
            return None
        if place.link is None:
            raise OSError(errno.EINVAL, "")
        text = os.fsencode(place.link)[: call.arguments[result_index + 1]]
        call.write(call.arguments[result_index], text)
        return len(text)

    def _list(self, call: Call) -> int | None:
        folder = self._layered_folder(call, _DESCRIPTOR)
        if not folder:
            return None
        key = (call.pid, call.integer(0))
        if key not in self._unlisted:
            self._unlisted[key] = [self._entry(folder, name) for name in reversed(self._overlay.names_in(folder))]
        entries, batch = self._unlisted[key], bytearray()
        while entries and len(batch) + len(entries[-1]) <= call.arguments[2]:
            batch += entries.pop()
        if not batch:
            del self._unlisted[key]
        call.write(call.arguments[1], bytes(batch))
        return len(batch)

    def _entry(self, folder: Place, name: str) -> bytes:
        text = os.fsencode(name)
        size = -(-(_ENTRY.size + len(text) + 1) // 8) * 8
        kind = stat.S_IFMT(self._overlay.child(folder, name).mode) >> 12
        return (_ENTRY.pack(1, 0, size, kind) + text).ljust(size, b"\0")

    def _enter(self, at: At, call: Call) -> int | None:
        place = self._changed(call, at, True)
        if place and not stat.S_ISDIR(place.mode):
            raise OSError(errno.ENOTDIR, "")
        if place or os.path.isdir(self._named(call, at)[0]):
            self._paths.move(call.pid, place and place.name)
        return 0 if place else None

    def _where(self, call: Call) -> int | None:
        folder = self._paths.believed_folder(call.pid)
        if folder is None:
            return None
        text = os.fsencode(folder) + b"\0"
        if len(text) > call.arguments[1]:
            raise OSError(errno.ERANGE, "")
        call.write(call.arguments[0], text)
        return len(text)

    def _make_folder(self, at: At, mode_index: int, call: Call) -> int:
        self._changes.make_folder(self._name(call, at), call.integer(mode_index))
        return 0

    def _make_node(self, at: At, call: Call) -> None:
        place = self._target(call, at, False)
        if not self._is_the_jobs(place):
            raise self._refusal(place.name)

    def _bind(self, call: Call) -> None:
        address = call.read(call.arguments[1], min(call.integer(2), 128))
        given = os.fsdecode(address[2:].partition(b"\0")[0])
        if struct.unpack_from("H", address)[0] == 1 and given:  # AF_UNIX, with a file
            path, is_same = self._paths.whole(call, HERE, given)
            place = self._overlay.find(through_proc(call.pid, path), False)
            if not (is_same and place.is_plain and place.name.startswith(self._overlay.scratch + "/")):
                raise self._refusal(place.name)

    def _remove(self, at: At, call: Call) -> int:
        is_folder = call.name == "rmdir" or (call.name == "unlinkat" and bool(call.integer(2) & _REMOVE_FOLDER))
        self._changes.remove(self._name(call, at), is_folder)
        return 0

    def _rename(self, old: At, new: At, call: Call) -> int:
        source = self._overlay.existing(self._name(call, old), False)
        target = self._overlay.find(self._name(call, new), False)
        flags = call.integer(4) if call.name == "renameat2" else 0
        if flags & ~_NO_REPLACE or (flags and target.mode):
            raise OSError(errno.EEXIST if flags == _NO_REPLACE else errno.EINVAL, "")
        self._changes.move(source, target)
        return 0

    def _hard_link(self, old: At, new: At, call: Call) -> int:
        source = self._target(call, old, call.name == "linkat" and bool(call.integer(4) & _FOLLOW))
        self._changes.make_hard_link(self._overlay.existing(source.name), self._name(call, new))
        return 0

    def _link(self, at: At, call: Call) -> int:
        self._changes.make_link(call.text(call.arguments[0]), self._name(call, at))
        return 0

    def _truncate(self, call: Call) -> int:
        size = call.arguments[1]
        os.truncate(self._writable(self._target(call, _FIRST, True).name, 0 if size else os.O_TRUNC), size)
        return 0

    def _set(self, at: At, follows: Follows, call: Call) -> int | None:
        """Owners, times and attributes of real files are left alone: nothing that trains depends on them."""
        place = self._target(call, at, follows)
        if self._is_the_jobs(place):
            return None
        if not place.mode and not place.name.endswith(" (deleted)"):
            raise OSError(errno.ENOENT, "")
        return 0

    def _set_mode(self, at: At, mode_index: int, call: Call) -> int | None:
        place = self._target(call, at, True)
        if place.mode and place.actual.startswith(self._layer):
            os.chmod(place.actual, call.integer(mode_index) & 0o7777 | stat.S_IRUSR | stat.S_IWUSR)
        if call.integer(mode_index) & stat.S_IXUSR and place.mode and not os.access(place.name, os.X_OK):
            self._made_runnable.add(place.name)
        return self._set(at, True, call)

    def _run(self, start_program: Handler, call: Call) -> int | None:
        """The kernel reads a program for itself. A changed script still runs, since its interpreter reads it anew."""
        place = self._changed(call, _FIRST, True)
        if place and not os.path.exists(os.path.join(f"/proc/{call.pid}/cwd", call.text(call.arguments[0]))):
            raise self._refusal(place.name)
        if self._made_runnable:
            name = self._overlay.find(self._named(call, _FIRST)[0]).name
            if name in self._made_runnable and not self._overlay.is_free(name):
                raise self._refusal(name)
        return start_program(call)


def _follows(call: Call, follows: Follows) -> bool:
    return follows if isinstance(follows, bool) else not call.integer(follows) & _NO_FOLLOW
