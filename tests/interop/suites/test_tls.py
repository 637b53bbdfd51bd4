"""TLS with OpenSSL at the other end: redis-cli, and Redis as a primary and as a replica."""

from pathlib import Path

import pytest

from servers import HOST, Servers, Word, free_port, peer_program, run, wait_for


@pytest.fixture(params=["rsa:2048", "ed25519"])
def tls_flags(request: pytest.FixtureRequest, tmp_path: Path) -> list[Word]:
    """The same for moonshard and for Redis."""

    def issue(name: str, *options: Word) -> None:
        files = ("-keyout", tmp_path / f"{name}.key", "-out", tmp_path / f"{name}.crt")
        common = ("req", "-x509", "-noenc", "-config", "/dev/null", "-newkey", request.param)
        run(peer_program("redis", "openssl"), *common, "-subj", f"/CN={name}", *files, *options)

    issue("ca", "-addext", "basicConstraints=critical,CA:TRUE")
    signer = ("-CA", tmp_path / "ca.crt", "-CAkey", tmp_path / "ca.key")
    issue("node", *signer, "-addext", f"subjectAltName=IP:{HOST}")
    return [
        *("--tls-cert-file", tmp_path / "node.crt", "--tls-key-file", tmp_path / "node.key"),
        *("--tls-ca-cert-file", tmp_path / "ca.crt", "--tls-replication", "yes"),
    ]


def test_writes_go_from_redis_to_moonshard_and_on_to_redis(
    servers: Servers, tls_flags: list[Word], tmp_path: Path
) -> None:
    port = free_port()
    first = servers.peer("redis", "--tls-port", port, "--repl-diskless-sync-delay", 0, *tls_flags).client()
    first.set("copied", "yes")
    middle = servers.moonshard("--tls-port", 0, "--replicaof", HOST, port, *tls_flags)
    port = int(middle.wait_for_log(r"TLS on 127\.0\.0\.1:(\d+)\D")[1])
    last = servers.peer("redis", "--replicaof", HOST, port, *tls_flags).client()
    wait_for("the link", lambda: last.info("replication")["master_link_status"] == "up")
    first.set("streamed", "yes")
    wait_for("both writes", lambda: last.mget("copied", "streamed") == [b"yes", b"yes"])

    files = ("--cacert", tmp_path / "ca.crt", "--cert", tmp_path / "node.crt", "--key", tmp_path / "node.key")
    cli = (peer_program("redis", "redis-cli"), "-h", HOST, "-p", port, "--tls", *files)
    assert run(*cli, "GET", "streamed") == "yes\n"
