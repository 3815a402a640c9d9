"""The system's Firefox over WebDriver BiDi, with the few methods of Playwright's page that the tests use.

Playwright needs its own build of Firefox. Selectors here are plain CSS.
"""

import itertools
import json
import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

PATIENCE = 120  # seconds, for a loaded machine
PREFERENCES = {
    # With no name lookup and no proxy, it reaches nothing but the page's own numeric address.
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "browser.newtabpage.enabled": False,
    "browser.startup.page": 0,
    "browser.download.folderList": 2,
    "browser.download.alwaysOpenPanel": False,
    "dom.ipc.processPrelaunch.enabled": False,
}
KEYS = {"Control": "\ue009", "Shift": "\ue008", "Tab": "\ue004", "ArrowRight": "\ue014"}


def firefox_path():
    return shutil.which("firefox-esr") or shutil.which("firefox")


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.03)
    return result


@contextmanager
def firefox(folder):
    from websockets.sync.client import connect

    preferences, log = PREFERENCES | {"browser.download.dir": str(folder / "downloads")}, folder / "log"
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});" for name, value in preferences.items())
    (folder / "user.js").write_text("\n".join(lines))
    command = [firefox_path(), "--headless", "--no-remote", "--profile", folder, "--remote-debugging-port", "0"]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            address = until(lambda: re.search(r"(ws://\S+)\n", log.read_text()))[1]
            with connect(
                f"{address}/session", proxy=None, max_size=None, ping_interval=None, open_timeout=None
            ) as link:
                yield Page(link)
        finally:
            process.terminate()


class Page:
    def __init__(self, link):
        self._link, self._numbers, self._events = link, itertools.count(1), []
        self._send("session.new", capabilities={})
        self._send("session.subscribe", events=["log.entryAdded", "browsingContext.downloadEnd"])
        self._context = self._send("browsingContext.create", type="tab")["context"]
        self.mouse = SimpleNamespace(
            move=lambda x, y: self._act("pointer", {"type": "pointerMove", "x": round(x), "y": round(y)}),
            down=lambda: self._act("pointer", {"type": "pointerDown", "button": 0}),
            up=lambda: self._act("pointer", {"type": "pointerUp", "button": 0}),
        )
        self.keyboard = SimpleNamespace(press=self._press)

    def _receive(self):
        message = json.loads(self._link.recv(PATIENCE))
        if message["type"] == "event":
            self._events.append(message)
        return message

    def _send(self, method, **params):
        number = next(self._numbers)
        self._link.send(json.dumps({"id": number, "method": method, "params": params}))
        while (message := self._receive()).get("id") != number:
            pass
        assert message["type"] == "success", message
        return message["result"]

    def _script(self, expression):
        result = self._send(
            "script.evaluate",
            expression=expression,
            target={"context": self._context},
            awaitPromise=True,
            userActivation=True,
        )
        assert result["type"] == "success", result["exceptionDetails"]["text"]
        return result["result"]

    def _act(self, kind, *actions):
        source = {"type": kind, "id": kind, "actions": actions}
        self._send("input.performActions", context=self._context, actions=[source])

    def _press(self, keys):
        values = [KEYS.get(key, key) for key in keys.split("+")]
        self._act("key", *({"type": kind, "value": value} for kind in ("keyDown", "keyUp") for value in values))

    def take_errors(self):
        """What scripts have thrown since the last call."""
        events, self._events = self._events, []
        return [each["params"]["text"] for each in events if each["params"].get("type") == "javascript"]

    def evaluate(self, function, argument=None):
        call = f"Promise.resolve(({function})({json.dumps(argument)})).then((value) => JSON.stringify(value ?? null))"
        return json.loads(self._script(call)["value"])

    def eval_on_selector(self, selector, function):
        return self.evaluate(f"selector => ({function})(document.querySelector(selector))", selector)

    def goto(self, address):
        self._send("browsingContext.navigate", context=self._context, url=address, wait="complete")

    def set_viewport_size(self, size):
        self._send("browsingContext.setViewport", context=self._context, viewport=size)

    def wait_for_selector(self, selector, state="attached"):
        until(lambda: self.eval_on_selector(selector, "Boolean"))

    def inner_text(self, selector):
        return self.eval_on_selector(selector, "element => element.innerText")

    def input_value(self, selector):
        return self.eval_on_selector(selector, "element => element.value")

    def hover(self, selector):
        centre = """(element) => {
          element.scrollIntoView({ block: "nearest" });
          const { x, y, width, height } = element.getBoundingClientRect();
          return [x + width / 2, y + height / 2];
        }"""
        self.mouse.move(*self.eval_on_selector(selector, centre))

    def click(self, selector):
        self.hover(selector)
        self.mouse.down()
        self.mouse.up()

    def fill(self, selector, text):
        self.eval_on_selector(selector, "box => (box.focus(), box.select())")
        self._act("key", *({"type": kind, "value": letter} for letter in text for kind in ("keyDown", "keyUp")))

    def select_option(self, selector, value):
        change = "list.dispatchEvent(new Event('change', { bubbles: true }))"
        self.eval_on_selector(selector, f"list => ((list.value = {json.dumps(value)}), {change})")

    def set_input_files(self, selector, path):
        element = {"sharedId": self._script(f"document.querySelector({json.dumps(selector)})")["sharedId"]}
        self._send("input.setFiles", context=self._context, element=element, files=[str(path)])

    @contextmanager
    def expect_download(self):
        found, start = SimpleNamespace(), len(self._events)
        yield found
        while not (ends := [each for each in self._events[start:] if each["method"].endswith("downloadEnd")]):
            self._receive()
        path = Path(ends[0]["params"]["filepath"])
        kept = path.rename(path.with_name(f"download {next(self._numbers)}"))  # or the next would be "name(1)"
        found.value = SimpleNamespace(suggested_filename=path.name, path=lambda: kept)
