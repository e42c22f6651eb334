"""Private certificates, client certificates and proxies, with real TLS."""

import base64
import ssl

import httpx2
import pytest
import trustme

from clew.providers.errors import ProviderError
from clew.providers.transport.client import open_client
from clew.providers.transport.endpoint import Endpoint
from support.gateways import Gateway
from support.server import poses

HOST = "127.1"  # loopback, under a name that a proxy is bypassed for only if NO_PROXY has it


@pytest.fixture
def authority(scratch, env):
    env.update(CLAUDE_CODE_MAX_RETRIES="0", NO_PROXY=HOST)
    made = trustme.CA()
    made.cert_pem.write_to_path(scratch / "ca.pem")
    return made


def serving(authority):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(HOST, "127.0.0.1").configure_cert(context)
    return context


@pytest.fixture
def gateway(server, authority):
    server.responder = "through"
    with Gateway(int(server.url.rpartition(":")[2]), serving(authority)) as running:
        running.url = f"https://{HOST}:{running.port}"
        yield running


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"])
def test_a_private_authority_is_trusted_once_it_is_named(server, gateway, ask, env, scratch, variable):
    with pytest.raises(ProviderError, match=f"CERTIFICATE_VERIFY_FAILED.*{variable}"):
        ask(base_url=gateway.url)
    assert not server.requests
    env[variable] = str(scratch / "ca.pem")
    assert ask(base_url=gateway.url).text == "through"


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxy_carries_discovery_and_requests_and_sees_no_key(
    server, gateway, authority, ask, env, scratch, scheme
):
    server.window = 12_000
    poses.vllm(server, "m")
    password, tls = (
        base64.b64encode(b"me:hunter22").decode(),
        serving(authority) if scheme == "https" else None,
    )
    with Gateway(gateway.port, tls, password) as proxy:
        env.update(NODE_EXTRA_CA_CERTS=str(scratch / "ca.pem"), NO_PROXY="")
        env["HTTPS_PROXY"] = f"{scheme}://me:mistyped@127.0.0.1:{proxy.port}"
        with pytest.raises(ProviderError, match=r"407.*check HTTPS_PROXY") as refused:
            ask(base_url=gateway.url)
        env["HTTPS_PROXY"] = env["HTTPS_PROXY"].replace("mistyped", "hunter22")
        model = ask.connect("openai/m", base_url=gateway.url)
        assert (ask(model).text, model.capacity.window) == ("through", 12_000)

    assert "mistyped" not in str(refused.value)
    assert [head.split()[1] for head in proxy.asked] == [f"{HOST}:{gateway.port}"] * 2
    assert server.key not in "".join(proxy.asked)
    assert "proxy-authorization" not in server.requests[0].headers


def test_a_client_certificate_is_shown_to_the_provider_alone(gateway, authority, ask, env, scratch):
    gateway.tls.verify_mode = ssl.CERT_REQUIRED
    authority.configure_trust(gateway.tls)
    mine = authority.issue_cert("me@example.invalid")
    mine.cert_chain_pems[0].write_to_path(scratch / "me.pem")
    mine.private_key_pem.write_to_path(scratch / "me.key")
    env["SSL_CERT_FILE"] = str(scratch / "ca.pem")
    with pytest.raises(ProviderError):
        ask(base_url=gateway.url)

    env.update(
        CLAUDE_CODE_CLIENT_CERT=str(scratch / "me.pem"), CLAUDE_CODE_CLIENT_KEY=str(scratch / "me.key")
    )
    assert ask(base_url=gateway.url).text == "through"
    page = open_client(Endpoint(gateway.url), env)
    with pytest.raises((httpx2.TransportError, ssl.SSLError)):
        ask.run(page.get(gateway.url))
    ask.run(page.aclose())
