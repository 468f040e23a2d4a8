"""ssh:// against a real sshd on loopback, and adb:// against a stand-in for adb."""

import getpass
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from remote_support import Client, compile_cpp, wait_until

# Follows adb's manual: `adb [-s SERIAL] shell [-T] COMMAND...` joins the words with spaces and
# gives them to the device's shell. Here the device's /data/local/tmp is a folder of the test's.
ADB = """#!{python}
import os, sys
arguments = sys.argv[1:]
if arguments[0] == "-s":
    if arguments[1] != "emulator-5554":
        sys.exit(f"adb: device '{{arguments[1]}}' not found")
    arguments = arguments[2:]
if arguments[:2] != ["shell", "-T"]:
    sys.exit("adb: the stand-in carries binary data only through `shell -T`")
print("a line that a login script printed", flush=True)
os.execv("/bin/sh", ["sh", "-c", " ".join(arguments[2:]).replace("/data/local/tmp", {device!r})])
"""


@pytest.fixture
def client(lamina_bin, tmp_path):
    client = Client(lamina_bin, tmp_path)
    (tmp_path / "bin").mkdir()
    client.environment["PATH"] = f"{tmp_path}/bin:/usr/bin:/bin"
    return client


def put_on_path(client, name, text):
    (client.folder / "bin" / name).write_text(text)
    (client.folder / "bin" / name).chmod(0o755)


@pytest.fixture
def ssh_address(client, tmp_path):
    sshd, ssh = shutil.which("sshd", path="/usr/sbin:/usr/bin"), shutil.which("ssh")
    if not sshd or not ssh:
        pytest.skip("needs openssh-server and openssh-client")
    for key in ("host_key", "user_key"):
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", tmp_path / key], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (tmp_path / "sshd_config").write_text(f"""
        ListenAddress 127.0.0.1:{port}
        HostKey {tmp_path}/host_key
        AuthorizedKeysFile {tmp_path}/user_key.pub
        AuthenticationMethods publickey
        StrictModes no
        PidFile none
        SetEnv "XDG_CACHE_HOME={tmp_path}/the device"
        """)
    (tmp_path / "known_hosts").write_text("board " + (tmp_path / "host_key.pub").read_text())
    (tmp_path / "ssh_config").write_text(f"""
        HostName 127.0.0.1
        HostKeyAlias board
        UserKnownHostsFile {tmp_path}/known_hosts
        IdentityFile {tmp_path}/user_key
        IdentitiesOnly yes
        IdentityAgent none
        BatchMode yes
        KexAlgorithms curve25519-sha256
        RequestTTY force
        """)
    # ssh finds its configuration through the password database, and not through $HOME.
    put_on_path(client, "ssh", f'#!/bin/sh\nexec {ssh} -F {tmp_path}/ssh_config "$@"\n')
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # Its service would have made this.
    log = tmp_path / "sshd.log"
    log.touch()
    server = subprocess.Popen([sshd, "-D", "-f", tmp_path / "sshd_config", "-E", log])
    try:
        wait_until(lambda: "Server listening" in log.read_text())
        yield f"ssh://{getpass.getuser()}@board:{port}"
    finally:
        server.kill()
        server.wait()


@pytest.fixture
def adb(client, tmp_path):
    put_on_path(client, "adb", ADB.format(python=sys.executable, device=str(tmp_path / "phone")))


def check_copying(client, address, copy):
    """The agent is copied when it is missing or stale, and only then."""
    first = client.check_run("--remote", address)
    assert "copying" in first and "uploading" in first
    assert copy.read_bytes() == client.agent_bin.read_bytes()
    second = client.check_run("--remote", address)
    assert "copying" not in second and "uploading" not in second
    copy.unlink()
    copy.write_text("#!/bin/sh\necho an older agent\n")
    copy.chmod(0o755)
    assert "copying" in client.check_run("--remote", address, job=client.looping)


def test_ssh(client, ssh_address, tmp_path):
    check_copying(client, ssh_address, tmp_path / "the device/lamina/lamina-agent")
    (tmp_path / "user_key.pub").write_text("")
    refusal = client.call("run", *client.looping, "--remote", ssh_address, status=4).stderr
    assert "Permission denied" in refusal


def test_adb(client, adb, tmp_path):
    check_copying(client, "adb://emulator-5554", tmp_path / "phone/lamina/lamina-agent")
    client.check_run("--remote", "adb://")
    missing = client.call("run", *client.looping, "--remote", "adb://other", status=4).stderr
    assert "device 'other' not found" in missing


def test_a_phone_whose_head_cannot_count_bytes(client, adb, tmp_path):
    """As on Android 7 and 8. The real agent would take seconds to copy a byte at a time."""
    put_on_path(client, "head", '#!/bin/sh\necho "head: Unknown option c" >&2; exit 1\n')
    source = f'#include <unistd.h>\nint main(int, char** v) {{ execv("{client.agent_bin}", v); }}'
    client.environment["LAMINA_AGENT"] = str(compile_cpp(tmp_path / "small-agent", source))
    assert "copying" in client.check_run("--remote", "adb://", job=client.looping)


def test_an_installed_agent_is_preferred_if_it_can_talk(client, adb, tmp_path):
    def install(version):
        script = f"""#!/bin/sh
            [ "$1" = --version ] && exec echo "lamina-agent 7.0.0 ({version})"
            touch {tmp_path}/used; exec {client.agent_bin} "$@"\n"""
        put_on_path(client, "lamina-agent", script)
        (tmp_path / "used").unlink(missing_ok=True)

    install("protocol 1 to 9, program format 1 to 9")
    notes = client.check_run("--remote", "adb://", job=client.looping)
    assert "the device's own agent, Lamina 7.0.0" in notes and "copying" not in notes
    assert (tmp_path / "used").exists()

    install("protocol 98 to 99, program format 1")
    assert "copying" in client.check_run("--remote", "adb://", job=client.looping)
    install("protocol 1, program format 1")
    client.environment["LAMINA_AGENT"] = str(client.agent_bin)
    client.check_run("--remote", "adb://", job=client.looping)
    assert not (tmp_path / "used").exists()


def test_the_address_may_name_a_folder_in_place_of_an_unwritable_home(client, tmp_path):
    put_on_path(client, "ssh", '#!/bin/sh\nfor last; do :; done; exec sh -c "$last"\n')
    (tmp_path / "a_file").touch()
    client.environment |= {"HOME": f"{tmp_path}/a_file/home", "XDG_CACHE_HOME": ""}
    refusal = client.call("run", *client.looping, "--remote", "ssh://board", status=4).stderr
    assert "cannot be written; name another, as in ssh://HOST/FOLDER" in refusal
    client.check_run("--remote", f"ssh://board{tmp_path}/elsewhere", job=client.looping)
    assert (tmp_path / "elsewhere/lamina-agent").exists()
    assert len(list(tmp_path.glob("elsewhere/programs/*.lam"))) == 1


def test_a_folder_that_forbids_running_programs(client, adb):
    put_on_path(client, "chmod", "#!/bin/sh\n")
    refusal = client.call("run", *client.looping, "--remote", "adb://", status=4).stderr
    assert "as in adb://SERIAL/FOLDER" in refusal and "Permission denied" in refusal


def test_a_device_with_an_older_c_library_gets_the_static_agent(client, adb, tmp_path):
    static = client.agent_bin.with_name("lamina-agent-static")
    assert b"NEEDED" not in subprocess.check_output(["readelf", "-d", static])
    # This stand-in spoils any copy that names a dynamic loader.
    script = '#!/bin/sh\nreadelf -l "$2" | grep -q INTERP && echo "exit 127" >"$2"\n/bin/chmod "$@"'
    put_on_path(client, "chmod", script)
    assert f"copying {static}" in client.check_run("--remote", "adb://")
    assert "copying" not in client.check_run("--remote", "adb://")


def test_a_device_of_another_kind_is_told_how_to_get_an_agent(client, adb):
    put_on_path(client, "uname", '#!/bin/sh\n[ "$1" = -m ] && echo riscv64 || echo Linux\n')
    job = ["run", *client.looping, "--remote", "adb://"]
    assert "--toolchain" in client.call(*job, status=4).stderr
    client.environment["LAMINA_AGENT"] = str(client.agent_bin)
    assert "not a program for the device's riscv64" in client.call(*job, status=2).stderr


def test_addresses_never_become_options(client, tmp_path):
    client.environment["PATH"] = str(tmp_path / "bin")
    for address in ("ssh://-oProxyCommand=true", "ssh://a;b", "adb://-d"):
        refusal = client.call("run", *client.looping, "--remote", address, status=2).stderr
        assert "not the address of an agent" in refusal
    absent = client.call("run", *client.looping, "--remote", "adb://", status=4).stderr
    assert "adb is not installed" in absent
