"""Linux's numbers for the system calls that the warden hears of: on x86-64, and on 64-bit Arm."""

import os

# For each machine: its column below, its name in a filter, and the size of its struct stat.
_MACHINES = {"x86_64": (0, 0xC000003E, 144), "aarch64": (1, 0xC00000B7, 128)}

_NUMBERS: dict[str, tuple[int, int | None]] = {
    "open": (2, None), "creat": (85, None), "openat": (257, 56), "truncate": (76, 45), "getdents64": (217, 61),
    "stat": (4, None), "lstat": (6, None), "newfstatat": (262, 79), "statx": (332, 291), "statfs": (137, 43),
    "access": (21, None), "faccessat": (269, 48), "faccessat2": (439, 439),
    "readlink": (89, None), "readlinkat": (267, 78), "chdir": (80, 49), "fchdir": (81, 50), "getcwd": (79, 17),
    "getxattr": (191, 8), "lgetxattr": (192, 9), "listxattr": (194, 11), "llistxattr": (195, 12),
    "mkdir": (83, None), "mkdirat": (258, 34), "mknod": (133, None), "mknodat": (259, 33),
    "rmdir": (84, None), "unlink": (87, None), "unlinkat": (263, 35),
    "rename": (82, None), "renameat": (264, 38), "renameat2": (316, 276),
    "link": (86, None), "linkat": (265, 37), "symlink": (88, None), "symlinkat": (266, 36),
    "chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53),
    "chown": (92, None), "fchown": (93, 55), "lchown": (94, None), "fchownat": (260, 54),
    "utime": (132, None), "utimes": (235, None), "futimesat": (261, None), "utimensat": (280, 88),
    "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7),
    "removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16), "ioctl": (16, 29),
    "bind": (49, 200), "connect": (42, 203), "sendto": (44, 206), "sendmsg": (46, 211), "sendmmsg": (307, 269),
    "kill": (62, 129), "tkill": (200, 130), "tgkill": (234, 131), "pidfd_send_signal": (424, 424),
    "rt_sigqueueinfo": (129, 138), "rt_tgsigqueueinfo": (297, 240),
    "setpriority": (141, 140), "sched_setaffinity": (203, 122), "prlimit64": (302, 261),
    "ptrace": (101, 117), "process_vm_writev": (311, 271),
    "shmctl": (31, 195), "semctl": (66, 191), "msgctl": (71, 187), "mq_open": (240, 180), "mq_unlink": (241, 181),
    "execve": (59, 221), "rt_sigaction": (13, 134), "seccomp": (317, 277), "exit_group": (231, 94),
    "io_uring_setup": (425, 425), "openat2": (437, 437), "fchmodat2": (452, 452),
}  # fmt: skip

LAST_KNOWN = 462  # the calls after this one include new ways to change a file

COLUMN, ARCHITECTURE, STAT_BYTES = _MACHINES.get(os.uname().machine, (0, None, 0))
NUMBER = {name: number for name, row in _NUMBERS.items() if (number := row[COLUMN]) is not None}
