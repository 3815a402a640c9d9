"""Working the explorer in a browser, and reading what it shows."""

import numpy as np

from benchmarks.browser import settle

MARKUP = "<img src=x onerror=alert(1)>"
TIMES = "\N{MULTIPLICATION SIGN}"


def number(text):
    return float(text.replace("\N{MINUS SIGN}", "-").removesuffix(" (padding)"))


def pixels(page, selector):
    read = "c => [c.height, c.width, Array.from(c.getContext('2d').getImageData(0, 0, c.width, c.height).data)]"
    height, width, data = page.eval_on_selector(selector, read)
    return np.reshape(data, (height, width, 4))[..., :3]


def fill(page, selector, text):
    page.fill(selector, text)
    settle(page)


def choose(page, selector, value):
    page.select_option(selector, value)
    settle(page)


def click(page, selector, **options):
    page.click(selector, **options)
    settle(page)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        settle(page)


def give(page, field, name, content):
    page.set_input_files(f"#{field}-file", {"name": name, "mimeType": "application/octet-stream", "buffer": content})
    settle(page)


def visit(page, address):
    page.goto("about:blank")
    page.goto(address)
    settle(page)


def drop(page, files):
    script = """(files) => {
      const dataTransfer = new DataTransfer();
      for (const [name, bytes] of files) dataTransfer.items.add(new File([Uint8Array.from(bytes)], name));
      document.querySelector("main").dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    page.evaluate(script, [[name, list(content)] for name, content in files.items()])
    settle(page)
