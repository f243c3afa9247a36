import codecs
import time

import pytest
from cryptography.hazmat.primitives.serialization import Encoding

from idlepool.manager.dashboard.site_certificate import SiteCertificate
from rigs.site_authority import PEM, SiteAuthority, key_text

DAY, NAME = 86400, "pool.example.org"
AUTHORITY = SiteAuthority()
CERTIFICATE, KEY = AUTHORITY.issue(NAME)
GOOD, ITS_KEY, ROOT = CERTIFICATE.public_bytes(PEM), key_text(KEY), AUTHORITY.certificate.public_bytes(PEM)


def pair(**days):
    certificate, key = AUTHORITY.issue(NAME, **days)
    return certificate.public_bytes(PEM), key_text(key)


def reviewed(folder, certificate, key, site=None):
    for name, content in (("certificate.pem", certificate), ("key.pem", key)):
        (folder / name).unlink(missing_ok=True)
        if content is not None:
            (folder / name).write_bytes(content)
    site = site or SiteCertificate(folder)
    site.review(time.time())
    return site


GOOD_FILES = {
    "apart": (GOOD + ROOT, ITS_KEY),
    "together": (ITS_KEY + GOOD + ROOT, None),
    "from Notepad": tuple(codecs.BOM_UTF8 + each.replace(b"\n", b"\r\n") for each in (GOOD, ITS_KEY)),
    "out of PKCS 12": (b"Bag Attributes\n    friendlyName: pool\n" + GOOD, b"Key Attributes: <none>\n" + ITS_KEY),
    "no last newline": (GOOD.rstrip(), ITS_KEY.rstrip()),
}
BAD_FILES = {
    "no certificate in PEM": (CERTIFICATE.public_bytes(Encoding.DER), ITS_KEY),
    "holds no certificate": (GOOD[:200], ITS_KEY),
    "it holds no cert": (GOOD.decode().encode("utf-16"), ITS_KEY),
    "no such file": (None, ITS_KEY),
    "no private key": (GOOD, None),
    "holds no private": (GOOD, b""),
    "has a passphrase": (GOOD, key_text(KEY, b"open")),
    "not the key of": (GOOD, pair()[1]),
    "names no host": (ROOT + GOOD, ITS_KEY),
    "it expired on": pair(first_day=-9, last_day=-1),
    "not valid until": pair(first_day=2),
}


@pytest.mark.parametrize("saved", GOOD_FILES)
def test_the_files_as_people_save_them_are_used(tmp_path, saved):
    site = reviewed(tmp_path, *GOOD_FILES[saved])
    assert (site.problem, site.address(["10.0.0.1:9620"], 9620)) == ("", f"{NAME}:9620")


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_named_with_its_fault_and_leaves_the_last_good_one_until_that_expires(tmp_path, cause):
    site = reviewed(tmp_path, *BAD_FILES[cause])
    assert cause in site.problem and str(tmp_path) in site.problem and not site.address([], 1)
    assert not reviewed(tmp_path, GOOD, ITS_KEY, site).problem
    assert "last good one serves" in reviewed(tmp_path, *BAD_FILES[cause], site).problem and site.address([], 1)
    site.review(time.time() + 91 * DAY)
    assert "use the relay" in site.problem and not site.address([], 1)


def test_it_warns_once_a_week_ahead_and_is_silent_with_no_files(tmp_path, caplog):
    site = reviewed(tmp_path, GOOD, ITS_KEY)
    for _ in range(2):
        site.review(time.time() + 84 * DAY)
    assert caplog.text.count("expires on") == 1 and site.address([], 1)
    assert (reviewed(tmp_path, None, None, site).problem, site.address([], 1)) == ("", "")


def test_a_wildcard_serves_under_a_name_by_which_the_manager_is_known(tmp_path):
    AUTHORITY.install(tmp_path, "*.example.org")
    (site := SiteCertificate(tmp_path)).review(time.time())
    assert site.address(["a.b.example.org:1", "Pool.example.org:443"], 9620) == "Pool.example.org:443"
    assert site.address(["desk:9620"], 9620) == ""
