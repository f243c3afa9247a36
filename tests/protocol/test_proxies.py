import os

import pytest

from idlepool.protocol.proxies import UnusableProxy, Way, ways_to


@pytest.mark.parametrize(
    ("address", "variables", "remembered", "proxies"),
    [
        ("pool.example.org:9620", {}, "", [""]),
        ("pool.example.org:9620", {"HTTP_PROXY": "p:1"}, "", [""]),
        ("pool.example.org:9620", {"HTTPS_PROXY": "p:1", "ALL_PROXY": "q:1"}, "old:1", ["p:1"]),
        ("pool.example.org:9620", {"all_proxy": "q:1"}, "", ["q:1"]),
        ("pool.example.org:9620", {}, "old:1", ["old:1", ""]),
        ("pool.example.org:9620", {"NO_PROXY": "*"}, "old:1", [""]),
        ("pool.example.org:9620", {"HTTPS_PROXY": "p:1", "no_proxy": "a, .example.org"}, "", [""]),
        ("10.1.2.3:9620", {"HTTPS_PROXY": "p:1", "NO_PROXY": "a,10.0.0.0/8"}, "", [""]),
        ("11.1.2.3:9620", {"HTTPS_PROXY": "p:1", "NO_PROXY": "10.0.0.0/8,fd00::/8"}, "", ["p:1"]),
        ("[fd77::1]:9620", {"HTTPS_PROXY": "p:1", "NO_PROXY": "fd77::1"}, "", [""]),
        ("[fd77::1]:9620", {"HTTPS_PROXY": "p:1", "NO_PROXY": "[fd77::1]"}, "", [""]),
        ("[::1]:9620", {"HTTPS_PROXY": "p:1"}, "old:1", [""]),
    ],
)
def test_the_proxies_to_try(monkeypatch, address, variables, remembered, proxies):
    monkeypatch.setattr(os, "environ", variables)
    assert [way.proxy for way in ways_to([address], remembered)] == proxies


@pytest.mark.parametrize(
    ("written", "url"),
    [
        ("proxy:3128", "http://proxy:3128"),
        ("HTTP://proxy/", "http://proxy:80"),
        ("http://[fd77::3]:3128", "http://[fd77::3]:3128"),
        ("http://alice@proxy:1", "http://alice:@proxy:1"),
        ("http://LAB\\alice:p@ss%2Fé@proxy:1", "http://LAB%5Calice:p%40ss%2F%C3%A9@proxy:1"),
    ],
)
def test_a_proxy_may_be_written_as_people_do(written, url):
    assert Way("pool:1", written).proxy_url() == url


@pytest.mark.parametrize("written", ["socks5://a:sesame@p:1", "http://a:sesame/x@p:1", "http://a:1#sesame@p", "p:port"])
def test_a_proxy_that_cannot_be_used_is_explained_without_its_password(written):
    way = Way("pool:1", written)
    with pytest.raises(UnusableProxy, match="http://") as caught:
        way.proxy_url()
    assert "sesame" not in way.failure(str(caught.value))
