"""Drives a headless Chromium through its DevTools protocol, over a pair of pipes."""

import fcntl
import json
import os
import select
import subprocess
from contextlib import contextmanager

_PATIENCE = 120  # seconds


class Page:
    def __init__(self, commands, replies):
        self._commands, self._replies, self._unread, self._count = commands, replies, b"", 0
        self.events, self._session = [], {}
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Network", "Runtime", "Log"):
            self.call(f"{domain}.enable")

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._replies], [], [], _PATIENCE)[0], "Chromium does not answer"
            more = os.read(self._replies, 1 << 20)
            assert more, "Chromium has ended"
            self._unread += more
        message, self._unread = self._unread.split(b"\0", 1)
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **parameters):
        self._count += 1
        command = {"id": self._count, "method": method, "params": parameters, **self._session}
        os.write(self._commands, json.dumps(command).encode() + b"\0")
        while (reply := self._receive()).get("id") != self._count:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def heard(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, path):
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self.heard("Page.loadEventFired"):
            self._receive()

    def evaluate(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def wait_for(self, expression):
        return self.evaluate(f"(async () => {{ while (!({expression})) await new Promise(r => setTimeout(r, 20)) }})()")

    def click(self, selector):
        """With the mouse, as a user would."""
        element = f"document.querySelector({json.dumps(selector)})"
        box = self.evaluate(
            f"{element}.scrollIntoView({{block: 'nearest'}}), {element}.getBoundingClientRect().toJSON()"
        )
        place = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, **place, button="left", clickCount=1)

    def press(self, key):
        for kind in ("keyDown", "keyUp"):
            self.call("Input.dispatchKeyEvent", type=kind, key=key)


@contextmanager
def browser(chromium, profile):
    """Chromium reads commands from descriptor 3 and answers on 4."""
    (their_commands, commands), (replies, their_replies) = os.pipe(), os.pipe()
    ends = [fcntl.fcntl(end, fcntl.F_DUPFD, 10) for end in (their_commands, their_replies)]
    flags = "--headless", "--no-sandbox", "--mute-audio", "--window-size=1366,768", f"--user-data-dir={profile}"
    offline = "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"
    start = "bash", "-c", f'exec "$@" 3<&{ends[0]} 4>&{ends[1]}', "-", chromium, "--remote-debugging-pipe"
    process = subprocess.Popen([*start, *flags, *offline], pass_fds=ends, stderr=subprocess.DEVNULL)
    for end in (*ends, their_commands, their_replies):
        os.close(end)
    try:
        yield Page(commands, replies)
    finally:
        os.close(commands)  # at which it ends
        os.close(replies)
        process.terminate()
        process.wait()
