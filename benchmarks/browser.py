"""A running `convlens serve`, and headless Chromium on its page: for the benchmark and the tests."""

import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

# These keep Chromium from looking for the network.
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def chromium_path():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path(), args=FLAGS)
        yield browser
        browser.close()


@contextmanager
def serving(*arguments, **options):
    """Yield the printed address, which carries the secret, and the server's process."""
    command = [sys.executable, "-m", "convlens", "serve", "--port", "0", "--no-browser", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as server:
        try:
            yield re.search(r"http://\S+", server.stdout.readline())[0], server
        finally:
            server.terminate()


def settle(page):
    """Wait until every answer is drawn."""
    page.wait_for_selector("main[aria-busy=false]", state="attached")
