"""MACs, passwords and TLS, and that no secret is ever shown."""

import hmac
import struct
import subprocess

import pytest
from fleet import NO_NVRTC
from redis_server import Redis, free_port

KEY = b"0123456789abcdef-the-key"


@pytest.fixture
def signed(tmp_path):
    (tmp_path / "key").write_bytes(KEY + b"\n")
    return {"KJIT_REMOTE_KEY_FILE": tmp_path / "key"}


def test_the_mac_is_hmac_sha256_of_the_key_and_the_bytes(fleet, redis, signed):
    fleet.seed(1, **signed)
    (((key, field), value),) = redis.entries().items()
    (file,) = fleet.hosts[0].disk.glob("v1/*/*.kjit")

    def string(text):
        return struct.pack("<Q", len(text)) + text

    mac = hmac.digest(KEY, b"".join(map(string, [key.removeprefix(b"kjit:1:"), field, file.read_bytes()])), "sha256")
    assert value[:16] + value[32:] == b"kjitseal" + struct.pack("<Q", 1) + string(mac) + string(file.read_bytes())
    assert fleet.host(**signed, **NO_NVRTC).launch(1).remote_hits == 1
    assert fleet.host(**NO_NVRTC).launch(1).remote_hits == 1


@pytest.mark.parametrize(("other_key", "cause"), [(None, "it has no MAC"), (KEY.upper(), "its MAC was not made with")])
def test_an_entry_without_a_valid_mac_is_a_logged_miss(fleet, tmp_path, signed, other_key, cause):
    (tmp_path / "other").write_bytes(other_key or b"")
    fleet.seed(1, KJIT_REMOTE_KEY_FILE=tmp_path / "other" if other_key else "")
    assert "is not cached" in fleet.host(**signed, **NO_NVRTC).do("launch(1)").error
    report = fleet.host(**signed).launch(1)
    assert (report.compiles, report.remote_hits, [cause in line for line in report.warnings]) == (1, 0, [True])


@pytest.mark.parametrize(("content", "cause"), [(None, "is not a file"), (b"short\n", "fewer than 16 bytes")])
def test_without_its_key_a_host_does_not_use_the_server(fleet, redis, tmp_path, content, cause):
    key = {"KJIT_REMOTE_KEY_FILE": tmp_path / "key"}
    if content:
        (tmp_path / "key").write_bytes(content)
    report = fleet.host(**key).launch(1)
    assert (report.compiles, [cause in line for line in report.warnings]) == (1, [True])
    assert redis.info()["total_connections_received"] == "1"
    done = fleet.command("doctor", **key)
    assert (done.returncode, cause in done.stdout) == (1, True)


# As in docs/remote-cache.md.
READER = ["~kjit:*", "+select", "+hget", "+hgetall", "+get", "+pttl"]
WRITER = [*READER, "+hset", "+hsetnx", "+set", "+pexpire", "+del"]


def test_acl_users_need_only_the_documented_rights(fleet, redis):
    redis("ACL", "SETUSER", "builder", "on", ">p@ss/w%rd", *WRITER)
    redis("ACL", "SETUSER", "pod", "on", ">hunter2", *READER)
    redis("CONFIG", "SET", "requirepass", "another")
    place = f"127.0.0.1:{redis.port}/3"
    fleet.seed(1, KJIT_REMOTE_CACHE=f"redis://builder:p%40ss/w%25rd@{place}")
    pod = fleet.host(KJIT_REMOTE_CACHE=f"redis://pod:hunter2@{place}", KJIT_REMOTE_READ_ONLY=1)
    pod.launch(1)
    report = pod.launch(2)
    assert (report.remote_hits, report.remote_errors, redis("ACL", "LOG")) == (1, 0, [])
    assert redis.info()["db3"].startswith("keys=1,")


@pytest.mark.parametrize(
    ("credentials", "warning"),
    [
        (":hunter2@", None),
        ("hunter2@", None),
        (":hunter2-wrong@", "refused the user name or password"),
        ("nobody:hunter2@", "refused the user name or password"),
        ("", "NOAUTH"),
    ],
)
def test_no_secret_reaches_a_log_doctor_or_the_worker(fleet, redis, signed, credentials, warning):
    redis("CONFIG", "SET", "requirepass", "hunter2")
    settings = {"KJIT_REMOTE_CACHE": f"redis://{credentials}127.0.0.1:{redis.port}", **signed, **fleet.gated}
    fleet.gate.touch()
    report = fleet.host(**settings).do("prewarm(1)")
    assert (report.value, report.remote_uploads) == (["compiled"], 0 if warning else 1)
    assert [warning in line for line in report.warnings] == ([True] if warning else [])

    doctor = fleet.command("doctor", KJIT_LOG="trace", **settings)
    assert (warning or "entries must be signed") in doctor.stdout
    assert "KJIT_WORKER=" in fleet.started.read_text()
    shown = str([report.log, doctor.stdout, doctor.stderr, fleet.started.read_text()])
    assert "hunter2" not in shown
    assert KEY.decode() not in shown


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("hunter2", "neither redis:// nor rediss://"),
        ("http://:hunter2@127.0.0.1:{port}", "neither redis:// nor rediss://"),
        ("redis://:hunter2", "names no host"),
        ("redis://user:hunter2/0", "the port is not a number"),
        ("redis://:hunter2%z@127.0.0.1:{port}", "two hex digits"),
        ("redis://127.0.0.1:{port}/hunter2", "the database is not a number"),
        ("redis://127.0.0.1:{port}?password=hunter2", "the only options are"),
        ("redis://127.0.0.1:{port}?cacert=hunter2", "need TLS"),
        ("rediss://127.0.0.1:{port}?cert=hunter2", "cert and key go together"),
        ("redis://:hunter2@[::1", "an IPv6 address is written"),
    ],
)
def test_a_malformed_url_is_refused_without_being_quoted(fleet, redis, url, cause):
    done = fleet.command("doctor", KJIT_REMOTE_CACHE=url.format(port=redis.port))
    assert done.returncode != 0
    assert "KJIT_REMOTE_CACHE: " in done.stderr
    assert cause in done.stderr
    assert "hunter2" not in done.stdout + done.stderr


def test_tls_checks_the_servers_certificate_and_name_and_shows_the_hosts(fleet, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("tls"), free_port()
    cert, key = folder / "cert.pem", folder / "key.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=cache"
    subject = ["-addext", "subjectAltName=DNS:localhost", "-out", cert, "-keyout", key]
    subprocess.run([*request.split(), *subject], check=True, capture_output=True)
    server = Redis(
        folder, "--tls-port", port, "--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", cert
    )
    try:
        trust, identity = f"cacert={cert}", f"cert={cert}&key={key}"
        url = f"rediss://localhost:{port}?{trust}&{identity}"
        fleet.seed(1, KJIT_REMOTE_CACHE=url)
        assert fleet.host(KJIT_REMOTE_CACHE=url, **NO_NVRTC).launch(1).remote_hits == 1
        for wrong, cause in {
            f"rediss://localhost:{port}?{identity}": "its certificate is refused: self-signed",
            f"rediss://127.0.0.1:{port}?{trust}&{identity}": "its certificate is refused: IP address mismatch",
            f"rediss://localhost:{port}?{trust}": "going without it",
            f"rediss://localhost:{port}?cacert={folder}/absent": "cannot use cacert",
        }.items():
            report = fleet.host(KJIT_REMOTE_CACHE=wrong, **NO_NVRTC).do("launch(1)")
            assert "is not cached" in report.error
            assert cause in report.warnings[0]
    finally:
        server.kill()
