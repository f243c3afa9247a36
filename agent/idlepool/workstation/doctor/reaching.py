"""Finds at which step a call to the manager fails: name, connection, proxy, certificate, or the manager's answer."""

import http.client
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from urllib.parse import SplitResult, urlsplit

import msgspec

from idlepool.protocol import versions
from idlepool.protocol.api import Refusal, Role
from idlepool.protocol.connections import ask_for_tunnel
from idlepool.protocol.credentials import Credentials
from idlepool.protocol.decoding import decode
from idlepool.protocol.https import plain_cause
from idlepool.protocol.proxies import UnusableProxy, Way, proxy_refusal, ways_to
from idlepool.protocol.tls import MANAGER_NAME, client_context
from idlepool.text import rough_duration
from idlepool.workstation.findings import Finding, Verdict

_STEP_SECONDS = 5
_MOST_ADDRESSES_OF_A_NAME = 3
_CLOCK_ERROR_SECONDS = 300
_NOT_YET_VALID, _EXPIRED = 9, 10
"""OpenSSL's X509_V_ERR_CERT_NOT_YET_VALID and X509_V_ERR_CERT_HAS_EXPIRED."""
_AT_THE_MANAGER = "`idlepool doctor` on the manager's machine"
_PROXY_FIX = "Correct HTTPS_PROXY, or list the manager in NO_PROXY."
_CLOCK_FIX = "Set the date and time on whichever is wrong, best from the network."
_MOVED_FIX = "If the manager has moved, join again with a new invite."


class _Stopped(Exception):
    """Its arguments are the sentence and the fix."""


def examine_reach(credentials: Credentials, role: Role, patience: float = _STEP_SECONDS) -> list[Finding]:
    """One line if all is well. Otherwise each step of the way that got furthest, and where each other way ended.

    With no authority, as before joining, it goes only as far as connecting.
    """
    ways = list(ways_to(credentials.addresses, credentials.proxy))
    with ThreadPoolExecutor(len(ways) or 1) as threads:
        trials = list(threads.map(lambda way: _Trial(way, credentials, role, patience).run(), ways))
    if not trials:
        return [Finding("Pool", Verdict.FAILS, "This home knows no address of the manager.", _MOVED_FIX)]
    best = max(trials, key=lambda trial: (trial.is_admitted, trial.is_answered, len(trial.steps)))
    if best.is_admitted:
        return [best.ending, *best.doubts]
    others = [trial.ending for trial in trials if trial is not best and not best.is_answered]
    return [*best.steps, *best.doubts, best.ending, *dict.fromkeys(each for each in others if each != best.ending)]


class _Trial:
    def __init__(self, way: Way, credentials: Credentials, role: Role, patience: float) -> None:
        self._way, self._credentials, self._role, self._patience = way, credentials, role, patience
        self._manager = urlsplit(f"//{way.address}")
        self.steps: list[Finding] = []
        self.doubts: list[Finding] = []
        self.ending = Finding("Pool", Verdict.HOLDS, f"Joined, and the manager answers at {way.address}.")
        self.is_answered = self.is_admitted = False

    def run(self) -> "_Trial":
        try:
            with self._reached() as connection:
                if self._credentials.authority:
                    self._ask(self._secured(connection))
            self.is_admitted = True
        except _Stopped as stop:
            self.ending = Finding("Pool", Verdict.FAILS, *stop.args)
        return self

    def _passed(self, topic: str, sentence: str) -> None:
        if (step := Finding(f"Pool: {topic}", Verdict.HOLDS, sentence)) not in self.steps:
            self.steps.append(step)

    def _reached(self) -> socket.socket:
        if not self._way.proxy:
            return self._connected(self._manager, is_proxy=False)
        try:
            proxy = urlsplit(self._way.proxy_url())
        except UnusableProxy as mistake:
            raise _Stopped(f"The proxy that is set cannot be used: {mistake}.", _PROXY_FIX) from None
        return self._tunnelled(self._connected(proxy, is_proxy=True), proxy)

    def _connected(self, place: SplitResult, *, is_proxy: bool) -> socket.socket:
        host, whose = place.hostname or "", "the proxy" if is_proxy else "the manager"
        try:
            found = dict.fromkeys(str(each[4][0]) for each in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM))
        except (OSError, UnicodeError) as failure:
            fix = _PROXY_FIX if is_proxy else f"Check this machine's network, VPN and DNS. {_MOVED_FIX}"
            raise _Stopped(f"The name of {whose}, {host}, does not resolve: {plain_cause(failure)}.", fix) from None
        if host not in found:
            self._passed("name", f"{host} is {', '.join(found)}.")
        where, failures = place.netloc.rpartition("@")[2], []
        for address in list(found)[:_MOST_ADDRESSES_OF_A_NAME]:
            try:
                connection = socket.create_connection((address, place.port or 0), self._patience)
            except OSError as failure:
                failures.append(failure)
            else:
                self._passed("port", f"{where} accepts a connection.")
                return connection
        if any(isinstance(each, ConnectionRefusedError) for each in failures):
            cause = "nothing is listening there, or a firewall refuses the call"
            fix = f"Start the manager. If it runs, it may listen on loopback only: run {_AT_THE_MANAGER}."
        elif any(isinstance(each, TimeoutError) for each in failures):
            cause = f"the call timed out after {self._patience:g} s"
            fix = f"See that its machine is on, and that firewalls let TCP port {place.port} through."
            fix += " If this network needs a proxy, set HTTPS_PROXY."
        else:
            cause, fix = plain_cause(failures[0]), "Check this machine's network, VPN and firewall."
        raise _Stopped(f"Cannot reach {whose} at {where}: {cause}.", _PROXY_FIX if is_proxy else fix)

    def _tunnelled(self, connection: socket.socket, proxy: SplitResult) -> socket.socket:
        try:
            status = ask_for_tunnel(connection, self._way)
            cause = "" if status == HTTPStatus.OK else proxy_refusal(status)
        except (OSError, http.client.HTTPException) as failure:
            cause = "it does not answer as an HTTP proxy does" + " in time" * isinstance(failure, TimeoutError)
        if cause:
            connection.close()
            sentence = f"The proxy {proxy.hostname}:{proxy.port} opens no tunnel to {self._way.address}: {cause}."
            raise _Stopped(sentence, f"{_PROXY_FIX} If the proxy is right, run {_AT_THE_MANAGER}.")
        self._passed("proxy", f"The proxy opens a tunnel to {self._way.address}.")
        return connection

    def _secured(self, connection: socket.socket) -> ssl.SSLSocket:
        address = self._way.address
        try:
            with connection:
                secured = client_context(self._credentials.authority).wrap_socket(
                    connection, server_hostname=MANAGER_NAME
                )
        except ssl.SSLCertVerificationError as failure:
            raise self._distrusted(failure) from None
        except TimeoutError:
            fix = f"The manager may be starting, or stuck. Try again, then read its log and run {_AT_THE_MANAGER}."
            raise _Stopped(f"{address} takes the call, and then says nothing for {self._patience:g} s.", fix) from None
        except OSError:
            fix = f"Another program may have its port: run {_AT_THE_MANAGER}. {_MOVED_FIX}"
            raise _Stopped(f"What answers at {address} is not an idlepool manager.", fix) from None
        self._passed("certificate", "The certificate is this pool's.")
        return secured

    def _distrusted(self, failure: ssl.SSLCertVerificationError) -> _Stopped:
        if failure.verify_code in (_NOT_YET_VALID, _EXPIRED):
            way = "behind" if failure.verify_code == _NOT_YET_VALID else "ahead of"
            return _Stopped(
                f"This machine's clock is far {way} the manager's: its {failure.verify_message}.", _CLOCK_FIX
            )
        if MANAGER_NAME.encode() in self._certificate_shown():
            fix = "If the pool was made anew, leave it and join again with a new invite, or have its backup restored."
            return _Stopped(f"The manager at {self._way.address} is another pool's.", fix)
        fix = f"If a proxy or firewall inspects TLS, have it let the manager through untouched. {_MOVED_FIX}"
        return _Stopped(f"The certificate at {self._way.address} is no idlepool manager's.", fix)

    def _certificate_shown(self) -> bytes:
        """Only looked at. Nothing is sent on this connection."""
        unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        unverified.check_hostname, unverified.verify_mode = False, ssl.CERT_NONE
        with (
            suppress(OSError),
            self._reached() as connection,
            unverified.wrap_socket(connection, server_hostname=MANAGER_NAME) as secured,
        ):
            return secured.getpeercert(binary_form=True) or b""
        return b""

    def _ask(self, connection: ssl.SSLSocket) -> None:
        headers = {
            "Authorization": f"Bearer {self._credentials.token(self._role)}",
            versions.HEADER: str(versions.SPOKEN),
        }
        with closing(http.client.HTTPConnection(MANAGER_NAME)) as client:
            client.sock = connection
            try:
                client.request("POST", "/v1/machines", b"null", headers)
                response = client.getresponse()
                self.is_answered = True
                self._compare_clocks(response.getheader("Date", ""))
                content = b"" if response.status == HTTPStatus.OK else response.read(1 << 16)
            except (OSError, http.client.HTTPException) as failure:
                sentence = f"The manager at {self._way.address} gives no answer: {plain_cause(failure)}."
                raise _Stopped(sentence, "It may be overloaded. Try again, then read its log.") from None
        if response.status != HTTPStatus.OK:
            refusal = Refusal(f"it answered {response.status}", "Read the manager's log.")
            with suppress(msgspec.DecodeError):
                refusal = decode(content, Refusal)
            raise _Stopped(f"The manager at {self._way.address} refuses the call: {refusal.cause}.", refusal.fix)

    def _compare_clocks(self, date: str) -> None:
        with suppress(ValueError):
            lead = time.time() - parsedate_to_datetime(date).timestamp()
            if abs(lead) > _CLOCK_ERROR_SECONDS:
                gap = f"about {rough_duration(abs(lead))} {'ahead of' if lead > 0 else 'behind'}"
                sentence = f"This machine's clock is {gap} the manager's, so hours and the times in logs will be off."
                self.doubts.append(Finding("Pool: clock", Verdict.WEAK, sentence, _CLOCK_FIX))
