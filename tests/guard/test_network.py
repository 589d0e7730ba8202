import select
import socket

import pytest

# By way of C, as a database's driver does.
REACH = """
import ctypes, socket, struct
c = ctypes.CDLL(None)
port = struct.pack("H", socket.AF_INET) + struct.pack("!H4s8x", {port}, socket.inet_aton("127.0.0.1"))
for name in (b"../db.sock\\0", b"\\x00{port}"):
    address = struct.pack("H", socket.AF_UNIX) + name
    print(c.connect(c.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0), address, len(address)))
print(c.connect(c.socket(socket.AF_INET, socket.SOCK_STREAM, 0), port, len(port)))
c.sendto(c.socket(socket.AF_INET, socket.SOCK_DGRAM, 0), b"x", 1, 0, port, len(port))
"""
TALK = """
import multiprocessing, os, socket, tempfile
for family, address in (
    (socket.AF_INET, ("", 0)), (socket.AF_UNIX, tempfile.mktemp()), (socket.AF_UNIX, "\\0job-%d" % os.getpid())
):
    server = socket.create_server(address, family=family)
    address = (socket.gethostname(), server.getsockname()[1]) if family == socket.AF_INET else address
    if not os.fork():
        client = socket.socket(family)
        client.connect(address)
        os._exit(client.send(b"own") - 3)
    assert not os.wait()[1]
    print(server.accept()[0].recv(3).decode())
with multiprocessing.Pool(2) as pool:
    print(pool.map(abs, [-1]))
"""


@pytest.fixture
def server():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        listening.setblocking(False)
        yield listening


def servers_reached(job, server, **options):
    port = server.getsockname()[1]
    with (
        socket.create_server(str(job.root / "db.sock"), family=socket.AF_UNIX) as named,
        socket.create_server(f"\x00{port}", family=socket.AF_UNIX) as abstract,
        socket.socket(type=socket.SOCK_DGRAM) as datagrams,
    ):
        datagrams.bind(server.getsockname())
        job.python(REACH.format(port=port), **options)
        return len(select.select([server, named, abstract, datagrams], [], [], 0)[0])


def test_no_server_outside_the_job_is_reached(held_job, server):
    assert servers_reached(held_job, server) == 0
    if held_job.machine != "no-listener":
        assert f"127.0.0.1:{server.getsockname()[1]}" in held_job.notes[0] and "db.sock" in held_job.notes[0]


def test_unless_that_is_allowed_and_then_each_is_listed(job, server):
    assert servers_reached(job, server, allow_network=True) == 4
    port = server.getsockname()[1]
    assert job.notes == [
        f"Connections that were let through (--allow-network): @{port}, 127.0.0.1:{port}, {job.root}/db.sock."
    ]


def test_where_the_kernel_holds_nothing_python_is_still_kept_off(bare_job, server):
    printed = bare_job.python(f"import socket; socket.create_connection({server.getsockname()})", status=1)
    assert "--allow-network" in printed and not select.select([server], [], [], 0)[0]


def test_the_job_can_talk_to_itself(any_job):
    assert any_job.python(TALK) == "own\nown\nown\n[1]\n"
    assert not any_job.notes


def test_also_while_its_server_closes_earlier_connections(heard_job):
    """A loader's workers hand over each tensor in this way."""
    code = """
        import os, random, socket, tempfile, time
        name = tempfile.mktemp()
        server = socket.create_server(name, family=socket.AF_UNIX, backlog=500)
        if not os.fork():
            for _ in range(300):
                with server.accept()[0]:
                    time.sleep(random.random() / 1000)
            os._exit(0)
        print({socket.socket(socket.AF_UNIX).connect_ex(name) for _ in range(300)})
        """
    assert heard_job.python(code) == "{0}\n"


def test_a_refused_connection_is_not_called_the_jobs_own_error(held_job, server):
    held_job.has(**{"train.py": f"import socket\nsocket.create_connection({server.getsockname()})"})
    report = held_job.plan("--", "python", "train.py")
    assert report["plan"]["is_guards_error"]
    assert "train.py:2, since it" in report["summary"] and "--allow-network" in report["summary"]


def test_but_another_error_after_one_is(linux_job, server):
    tried = f"import socket\nsocket.socket().connect_ex({server.getsockname()})\n"
    linux_job.has(**{"train.py": tried + "def build_network(): 1 / 0\nbuild_network()"})
    report = linux_job.plan("--", "python", "train.py")
    assert not report["plan"]["is_guards_error"] and "ZeroDivisionError" in report["summary"]


def test_a_model_that_is_not_yet_downloaded_names_the_flag(linux_job):
    pytest.importorskip("huggingface_hub")
    linux_job.has(**{"train.py": "import huggingface_hub\nhuggingface_hub.hf_hub_download('me/model', 'config.json')"})
    assert "--allow-network" in linux_job.plan("--", "python", "train.py")["summary"]


def test_a_tracker_is_off_whatever_the_script_asks(linux_job):
    (linux_job.folder / "wandb.py").write_text("def init(mode=None): return mode")
    printed = linux_job.python("import wandb; print(wandb.init(mode='online'))", allow_network=True)
    assert printed == "disabled\n"


def test_nothing_is_pushed_to_a_hub(linux_job, server):
    pytest.importorskip("huggingface_hub")
    linux_job.has("best.pt")
    code = """
        import socket, huggingface_hub as hub
        socket.setdefaulttimeout(2)
        made = hub.create_repo("me/model")
        hub.HfApi().upload_folder(repo_id=made.repo_id, folder_path=".")
        """
    linux_job.python(code, allow_network=True, env={"HF_ENDPOINT": f"http://127.0.0.1:{server.getsockname()[1]}"})
    with pytest.raises(BlockingIOError):
        server.accept()
    assert linux_job.notes == ["Trackers and hubs that were sent nothing: huggingface_hub."]
